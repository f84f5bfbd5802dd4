"""What became of a watched program or a service: its tasks, workers and end. See docs/reports.md."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from forkcheck.model.answers import Answer, joint_answers
from forkcheck.model.codec import Data

Column = Literal["done", "failed", "repeated", "lost", "queued"]

MOST_IDS = 50
_MOST_COMMANDS = 20


class Account(Data):
    """Each of the `produced` tasks stands in one column of `tasks`. `ids` has the first ids of each."""

    produced: int = 0
    tasks: dict[Column, int] = {}
    ids: dict[Column, list[str]] = {}
    workers: dict[str, int] = {}
    """How many processes of each command line were counted."""
    most_at_once: int = 0
    endings: dict[str, int] = {}
    answers: list[Answer] = []


def commonest(commands: Counter[str]) -> dict[str, int]:
    return dict(commands.most_common(_MOST_COMMANDS))


def joint_account(accounts: Iterable[Account | None]) -> Account | None:
    if not (parts := [account for account in accounts if account]):
        return None
    columns = dict.fromkeys(column for part in parts for column in part.tasks)
    ids = {column: [*dict.fromkeys(name for part in parts for name in part.ids.get(column, []))] for column in columns}
    return Account(
        sum(part.produced for part in parts),
        {column: sum(part.tasks.get(column, 0) for part in parts) for column in columns},
        {column: names[:MOST_IDS] for column, names in ids.items()},
        commonest(sum((Counter(part.workers) for part in parts), Counter())),
        max(part.most_at_once for part in parts),
        dict(sum((Counter(part.endings) for part in parts), Counter())),
        joint_answers(answer for part in parts for answer in part.answers),
    )
