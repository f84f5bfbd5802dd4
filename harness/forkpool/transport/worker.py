"""The life of a pool's worker: start, run batches, leave."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import logging
import os
import sys
from time import monotonic_ns

from forkpool.kernel import events
from forkpool.kernel.endpoints import open_endpoints
from forkpool.options import Options
from forkpool.supervision.child import Child, flush_output
from forkpool.transport.channel import BATCH, LEAVE
from forkpool.transport.pickling import Codec
from forkpool.transport.worker_end import WorkerEnd

# The pool's own two signals. SIGTERM and SIGINT themselves keep the meaning that they have in any process.
TERMINATE = _signal.SIGRTMAX - 2
INTERRUPT = _signal.SIGRTMAX - 3


class _Terminated(SystemExit):
    pass


def _terminate(*_: object) -> None:
    """As SIGTERM, except that with no handler for it the task unwinds, so that its `finally` clauses run."""
    if _signal.getsignal(_signal.SIGTERM) == _signal.SIG_DFL:
        raise _Terminated(128 + _signal.SIGTERM)
    _signal.raise_signal(_signal.SIGTERM)


def _interrupt(*_: object) -> None:
    """As Ctrl-C, for a worker that has most likely had one from the terminal, whose clean-up a second would cut off."""
    handled = sys.exc_info()[1]
    while handled is not None and not isinstance(handled, KeyboardInterrupt):
        handled = handled.__context__
    if handled is None and _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        raise KeyboardInterrupt


def serve(options: Options, codec: Codec, reports_closing: bool, child: Child) -> int:
    channel = WorkerEnd(codec, options, child.descriptors)
    forked: list[bool] = []
    os.register_at_fork(after_in_child=lambda: forked.append(True))
    _signal.signal(TERMINATE, _terminate)
    _signal.signal(INTERRUPT, _interrupt)
    child.accept_signals()
    if options.initializer is not None:
        child.announce(events.BORN)
        inherited = open_endpoints() if reports_closing else None
        try:
            options.initializer(*options.initargs)
        except (KeyboardInterrupt, _Terminated):
            raise
        except BaseException as error:
            logging.getLogger("concurrent.futures").critical("Exception in initializer:", exc_info=True)
            channel.leave_note(error)
            return 1
        flush_output()
        child.die_with_keeper()  # again: a change of user undoes it, and a fork must not go on from here
        for descriptor, _ in inherited - open_endpoints() if inherited else ():
            child.tell(events.CLOSED, descriptor)
    child.announce(events.READY)
    remaining = options.task_allowance
    while remaining and (order := channel.wait()) != LEAVE:
        began = monotonic_ns()
        remaining -= channel.work(forked)
        if order == BATCH:
            child.tell(events.DONE, (monotonic_ns() - began) // 1000)
        elif not channel.answer_watcher():
            child.tell(events.ANSWERED)
    return 0
