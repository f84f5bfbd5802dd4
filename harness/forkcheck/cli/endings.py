"""The exit statuses, and the one message that an error ends a command with."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from forkcheck.model.errors import HarnessError, UsageError

STATUSES = {"pass": 0, "fail": 1, "inconclusive": 3}
_WRONG_USAGE = 2


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        give_up(str(error), _WRONG_USAGE)
    except HarnessError as error:
        give_up(str(error), STATUSES["inconclusive"])


def give_up(message: str, status: int) -> NoReturn:
    from forkcheck.report.text import printable

    print(f"forkcheck: {printable(message)}", file=sys.stderr)
    sys.exit(status)
