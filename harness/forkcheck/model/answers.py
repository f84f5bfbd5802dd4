"""The answer table: what each event cost a service. docs/services.md explains the columns."""

from collections.abc import Iterable
from typing import Any

from forkcheck.model import features
from forkcheck.model.codec import Data


class Answer(Data):
    """The counts are sums over all `times` that the event came. `recovery_seconds` is the longest."""

    event: str
    options: str = ""
    times: int = 1
    lost: int = 0
    repeated: int = 0
    delayed: int = 0
    failed: int = 0
    recovery_seconds: float = 0
    unrecovered: int = 0
    exits: int = 0
    """How often the master then ended by itself, and was started again."""
    wait: str = ""
    """For how long a delayed task would really wait."""


def options_text(options: dict[str, Any]) -> str:
    return " ".join(features.option(*item) for item in sorted(options.items()))


def joint_answers(answers: Iterable[Answer]) -> list[Answer]:
    rows: dict[tuple[str, str], Answer] = {}
    for answer in answers:
        row = rows.setdefault((answer.event, answer.options), Answer(answer.event, answer.options, times=0))
        for name in ("times", "lost", "repeated", "delayed", "failed", "unrecovered", "exits"):
            setattr(row, name, getattr(row, name) + getattr(answer, name))
        row.recovery_seconds, row.wait = max(row.recovery_seconds, answer.recovery_seconds), row.wait or answer.wait
    return [rows[key] for key in sorted(rows)]
