"""Verdicts on one run."""

from typing import Literal

from forkcheck.model.account import Account
from forkcheck.model.codec import Data, Value
from forkcheck.model.frames import Frame
from forkcheck.model.lines import Reach

Invariant = Literal[
    "max-workers", "no-zombies", "no-orphans", "exactly-once", "no-hang",
    "parallel", "recovers", "no-respawn-storm", "no-leaks",
]  # fmt: skip
MEANINGS: dict[Invariant, str] = {
    "max-workers": "never more than N workers alive",
    "no-zombies": "every dead child is reaped in time",
    "no-orphans": "nothing outlives the owner",
    "exactly-once": "each task has one outcome, and no silent second run",
    "no-hang": "every call returns, and the interpreter exits",
    "parallel": "N tasks can run at once",
    "recovers": "after the faults, N tasks can run at once again",
    "no-respawn-storm": "workers that die at start are not forked without bound",
    "no-leaks": "descriptors, threads and shared memory do not grow from one pool to the next",
}
INVARIANTS = tuple(MEANINGS)

Status = Literal["pass", "fail", "inconclusive", "not-applicable"]
Doubt = Literal["", "fault did not fire", "pool did not open", "starved", "out of time", "stalled", "host limit"]


class Breach(Value, frozen=True):
    """The evidence against an invariant.

    `kind` and `site` name the symptom in words that do not vary from run to run. `permit` is the line of contract
    that would make it legitimate. `by_waiting` says that it rests on a time limit and not on a proof.
    `follows_hang` says that it is a symptom of a hang in the same run, and no finding of its own.
    `where` is a `file:line` in the pool's own source, if one is known. `size` is how many too many there are.
    `process` is the one that should not be there.
    """

    kind: str
    text: str
    at: int
    details: tuple[str, ...] = ()
    site: str = ""
    permit: str = ""
    by_waiting: bool = False
    follows_hang: bool = False
    where: str = ""
    size: int = 0
    process: int | None = None


class Verdict(Value, frozen=True):
    """`exercised` counts the chances that the check had to fail."""

    status: Status
    exercised: dict[str, int] = {}
    breach: Breach | None = None

    @classmethod
    def of(cls, breach: Breach | None, exercised: dict[str, int]) -> Verdict:
        """A check that had no chance to fail is never a pass."""
        exercised = {what: count for what, count in exercised.items() if count}
        return cls("fail" if breach else "pass" if exercised else "not-applicable", exercised, breach)


class Result(Data):
    """What came of one run. `doubt` says why it proves less than its plan meant to."""

    verdicts: dict[Invariant, Verdict]
    exercised: list[str]
    fired: list[int]
    doubt: Doubt = ""
    history: bytes = b""
    reasons: list[str] = []
    """Why it is no pass, in words."""
    account: Account | None = None
    hasty: bool = False
    """Whether it had only a part of the contract's patience."""
    hung_at: int | None = None
    """The step at which the run stood still for good."""
    landings: dict[int, Frame] = {}
    """For each fault, where in the pool's code it fired."""
    paused: dict[int, str] = {}
    """The pids and roles of the processes that were left alive."""
    host_limit: str = ""
    """The limit that a failure was put down to."""
    reach: Reach | None = None
    is_disturbed: bool = False
    """Whether to record its lines may have let a signal or a thread in where the pool's own code would not."""
    is_novel: bool = False
    """Whether it ran or attacked a line that no earlier run did, in a search that this may steer."""

    @property
    def breaches(self) -> dict[Invariant, Breach]:
        return {name: verdict.breach for name, verdict in self.verdicts.items() if verdict.breach}

    @property
    def findings(self) -> list[Invariant]:
        """The broken invariants that are not mere symptoms of a hang."""
        return [name for name, breach in self.breaches.items() if not breach.follows_hang]

    def symptoms_of(self, invariant: Invariant) -> list[Invariant]:
        """The other invariants that are broken only as a result of this one."""
        return [name for name, breach in self.breaches.items() if breach.follows_hang and invariant == "no-hang"]
