"""What a supervisor is told, a line of JSON at a time, and what it answers."""

import time
from typing import Literal

from forkcheck.model.codec import Data, Value
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.frames import Frame
from forkcheck.model.plan import Plan
from forkcheck.model.verdict import Invariant, Result

LONGEST_RUN_SECONDS = 3600


class TargetSpec(Value, frozen=True):
    """The pool to test, and the interpreter and import path to test it in. It is the first line."""

    pool: str
    python: str = ""
    path: list[str] = []  # noqa: RUF012
    scratch: str = ""
    """A folder that both the supervisor and its client remove, so that either may be killed."""
    streams: list[int] = []  # noqa: RUF012
    """For a watched program, the descriptors to give it as input, output and error."""
    covers: bool = False
    """Whether to record which lines of the pool run."""


class Order(Value, frozen=True):
    """One run. The history is sent back if the run fails or `keep` is set.

    `deadline` is on the monotonic clock. `hasty` cuts the patience with a stalled run to a tenth. `record` puts
    every fault point into the history, and `gauge_ms` the resources in use at that interval.
    A run that is still making progress after `share_seconds` is given up. One that breaks the invariant in `pause` is
    left alive until the supervisor is dismissed. With `usual_lines`, the history gets each other line of the pool's
    code that runs.
    """

    plan: Plan
    contract: Contract
    deadline: float
    hasty: bool = False
    record: bool = False
    keep: bool = False
    gauge_ms: int = 0
    share_seconds: float | None = None
    covers: Literal["no", "if cheap", "yes"] = "no"
    """Whether the result is to tell the lines that ran, if the target `covers`."""
    pause: Invariant | None = None
    usual_lines: frozenset[Frame] | None = None
    survey: bool = False
    """With `record`: the points are the places in the pool's code, and not its system calls."""


class Reply(Data):
    subject: Subject | None = None
    result: Result | None = None
    usage_error: str = ""
    harness_error: str = ""


def latest_end(plan: Plan) -> float:
    """When to give up a run that begins now. How long a watched program runs is up to its user."""
    return time.monotonic() + (1e9 if plan.open_ended else LONGEST_RUN_SECONDS)
