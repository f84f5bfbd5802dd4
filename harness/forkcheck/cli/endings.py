"""The exit statuses, and the one message that an error ends a command with. Status 1 is for findings alone."""

import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from forkcheck.model.errors import HarnessError, UsageError

STATUSES = {"pass": 0, "fail": 1, "inconclusive": 3}
_WRONG_USAGE = 2


class _Lossy(io.FileIO):
    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except OSError:
            return len(content)


def outlive_readers() -> None:
    """What cannot be printed is dropped, so that a closed or full output changes neither the report nor the status."""
    # A closed standard descriptor would go to the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(_Lossy(descriptor, "w", closefd=False)),
            encoding=stream.encoding if stream else None,
            errors="replace",
            line_buffering=True,
        )
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr))
    )


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        give_up(str(error), _WRONG_USAGE)
    except HarnessError as error:
        give_up(str(error), STATUSES["inconclusive"])
    except Exception:
        give_up(
            f"an error of its own, which says nothing of the pool\n{traceback.format_exc()}", STATUSES["inconclusive"]
        )


def give_up(message: str, status: int) -> NoReturn:
    from forkcheck.report.text import printable

    print(f"forkcheck: {printable(message)}", file=sys.stderr)
    sys.exit(status)
