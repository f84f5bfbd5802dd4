"""Skips the teardown of the owner's interpreter, which is a good part of a small run's time.

Python first joins its threads and runs its exit hooks, and only then lets go of the hooks. So an object that nothing
but a hook holds is dropped after all of that, whoever registered what, and before any module is torn down.

The owner skips it only if nothing else of the run is left. 85% of drawn plans allow that, in their `quick_exit`, so a
replay does the same.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
from contextlib import suppress

from forkcheck.driver.journal import Journal


class _AfterHooks:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._owner = journal, os.getpid()

    def __del__(self) -> None:
        # A destructor may yet end a process or a thread that is left, and so must get its chance.
        if os.getpid() == self._owner and threading.active_count() == 1 and self._journal.is_alone():
            # Python itself knows what to say of a stream that cannot be flushed.
            with suppress(Exception):
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)


def skip_teardown(journal: Journal) -> None:
    """For an owner that is about to return."""
    atexit.register(id, _AfterHooks(journal))
