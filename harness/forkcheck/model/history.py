"""A history: all that happened in one run.

Times are nanoseconds since the run began. Processes are numbered by birth, since pids are reused; the owner is 0.
Rare events are records. Task events, of which there may be millions, are columns of integers.
"""

from array import array
from collections.abc import Iterator
from enum import IntEnum
from typing import Literal, Self

from msgspec import field

from forkcheck.model.codec import FORMAT, Data
from forkcheck.model.contract import Contract, Use
from forkcheck.model.faults import Anchor, Family, Place, Role
from forkcheck.model.frames import Frame
from forkcheck.model.plan import Plan
from forkcheck.model.verdict import Invariant

OWNER = 0
NOBODY = -1


class Outcome(IntEnum):
    VALUE = 0
    """Its own value."""
    RAISED = 1
    """Its own exception."""
    CANCELLED = 2
    ERROR = 3
    """An exception of the pool's making."""
    BROKEN = 4
    """An exception that declares the whole pool broken."""
    WRONG = 5
    """Another task's value or exception, or a damaged one."""
    MISSING = 6
    """A map ended without it."""
    ABANDONED = 7
    """Not asked for: its map had raised, or the run was ended while it was still queued."""
    DROPPED = 8
    """It never ended, and the target has no future through which to say so."""


class Request(IntEnum):
    """An attempt to stop or cancel a task, and the answer to the latter."""

    REFUSED = 0
    GRANTED = 1
    STOP = 2
    ASKED = 3


class Record(Data, tag_field="event", tag=str.lower):
    at: int


class Stack(Data):
    """Where a thread waits. Frames are innermost first. `waits` says for what, and `holder` who could end the wait."""

    process: int
    thread: int
    syscall: str
    frames: list[Frame] = []
    name: str = ""
    waits: str = ""
    holder: str = ""


class Born(Record):
    """`frames` are those of the fork, in a run that records lines."""

    process: int
    parent: int
    pid: int
    frames: list[Frame] = []


class Executed(Record):
    """`is_title` says that the process has only renamed itself."""

    process: int
    command: str
    is_title: bool = False


class Named(Record):
    """A process gave itself a role."""

    process: int
    role: str


class Backgrounded(Record):
    """A shell has started the process with `&`, as the first of a job."""

    process: int


class Died(Record):
    """The process began to exit, or a fatal signal became certain."""

    process: int


class Exited(Record):
    """The process is now a zombie for its parent to reap. A negative status is a signal."""

    process: int
    status: int


class Reaped(Record):
    """The zombie was found to be gone."""

    process: int


class Zombie(Record):
    process: int
    parent: int
    why: Literal["grace", "forever", "shutdown"]


class Orphans(Record):
    processes: list[int]
    forever: bool
    stacks: list[Stack] = []


class Called(Record):
    step: int


class Returned(Record):
    step: int
    error: str = ""


class Offered(Record):
    offers: list[Use]


class Refused(Record):
    """The pool did not accept a task."""

    task: int
    error: str
    broken: bool


class Remark(Record):
    """What a task's unexpected outcome was, in words."""

    task: int
    text: str


class Crashed(Record):
    """A task is about to crash on purpose."""

    task: int
    kind: str
    process: int = NOBODY


class Fired(Record):
    """`frames` are those of the thread at the fault's point or, if it has none, of its first victim."""

    fault: int
    victims: list[int]
    frames: list[Frame] = []


class Reached(Record):
    """A line of the pool ran for the first time in a process. `is_entry` says that its function was being called."""

    frame: Frame
    is_entry: bool


class Ceased(Record):
    """A storm, a hold or a run of stillbirths is over."""

    fault: int
    signals: int = 0


class Meeting(Record):
    """The owner submits `count` tasks, numbered from `first`, that wait for each other."""

    first: int
    count: int
    gate: int


class Parted(Record):
    """The meeting ended with `together` of its `count` tasks present."""

    first: int
    count: int
    together: int
    how: Literal["met", "spoiled", "stuck", "waited"]
    stacks: list[Stack] = []


class Waiting(Record):
    """The owner waits at a gate until the supervisor has done `what`."""

    what: Literal["settle", "count"]
    gate: int


class Census(Record):
    """What the owner holds once a pool is dropped and collected. It has `stacks` in a run that records lines.

    That of another `process` is of a service's master, after a reload.
    """

    counts: dict[str, int]
    stacks: list[Stack] = []
    descriptors: dict[str, int] = {}
    process: int = OWNER
    """How many there are of each kind."""


class Gauge(Record):
    """The resources of the whole tree at one moment."""

    values: dict[str, float]


class Stall(Record):
    """`lapse` says what the program fails to do, where no call of the plan does."""

    proven: bool
    seconds: float
    stacks: list[Stack]
    lapse: str = ""
    detail: str = ""


class Ended(Record):
    """The end of an owner that makes no calls of ours. `at` is when it ended, or was told or made to."""

    how: Literal["by itself", "as told", "gave up", "struck", "by force"]
    text: str
    crashed: bool = False


class Recovery(Record):
    """The workers that it had before the first kill, and the most that it has had since the last."""

    had: int
    has: int


class Unready(Record):
    """The readiness check no longer passes after a kill."""


class Configured(Record):
    """`notes` say which of the user's own settings a service has. `unfilled` are the braces left in its file."""

    notes: dict[str, str]
    unfilled: list[str]


class Asked(Record):
    """The owner waits at a gate until the supervisor has done something to its service."""

    what: str
    number: int
    gate: int


class Operated(Record):
    """An operation on a service begins."""

    what: str


class Restored(Record):
    """The operation is over, and the owner has not yet sent a task in that knowledge."""


class Delayed(Record):
    """The broker keeps a task that no worker will run until `wait` is over."""

    task: int
    wait: str


class Verified(Record):
    """The user's own check of the output."""

    failure: str


class Doubted(Record):
    """What was seen is no ground to pass the invariant, and perhaps none to fail it either."""

    invariant: Invariant
    text: str
    even_if_broken: bool = False


class Cut(Record):
    """The supervisor ended the run early."""

    why: Literal["too many processes", "too many respawns", "too many starts", "starved", "out of time", "stalled"]


class Syscall(Record):
    """A point that a fault could be aimed at. `own` says that the thread itself made the anchor's event."""

    process: int
    thread: int
    anchor: Anchor
    own: bool
    family: Family
    side: Literal["before", "after"]
    nth: int
    result: int = 0
    frames: list[Frame] = []
    """The pool's own."""


class Passed(Record):
    """A thread is at a place in the pool's code. At a fault's place it gives its `frames`, and waits at a `gate`."""

    place: Place
    frames: list[Frame] = []
    gate: int = 0
    process: int = NOBODY
    thread: int = 0


Event = (
    Born | Executed | Named | Died | Exited | Reaped | Zombie | Orphans
    | Called | Returned | Offered | Refused | Remark | Crashed | Meeting | Parted | Waiting
    | Fired | Reached | Ceased | Census | Gauge | Stall | Cut | Syscall | Passed
    | Backgrounded | Ended | Recovery | Unready | Verified | Doubted
    | Configured | Asked | Operated | Restored | Delayed
)  # fmt: skip


class Column:
    """Integers at eight bytes each."""

    def __init__(self) -> None:
        self.items = array("q")

    @classmethod
    def parse(cls, written: list[int]) -> Self:
        column = cls()
        column.items.fromlist(written)
        return column

    def plain(self) -> list[int]:
        return self.items.tolist()


class Table(Data):
    """Task events of one kind. `value` is a process, an `Outcome` or a `Request`."""

    task: Column = field(default_factory=Column)
    value: Column = field(default_factory=Column)
    at: Column = field(default_factory=Column)

    def add(self, task: int, value: int, at: int) -> None:
        self.task.items.append(task)
        self.value.items.append(value)
        self.at.items.append(at)

    def __len__(self) -> int:
        return len(self.task.items)

    def __iter__(self) -> Iterator[tuple[int, int, int]]:
        return zip(self.task.items, self.value.items, self.at.items, strict=True)


class History(Data):
    plan: Plan
    contract: Contract
    format: int = FORMAT
    events: list[Event] = []
    produced: Table = field(default_factory=Table)
    started: Table = field(default_factory=Table)
    done: Table = field(default_factory=Table)
    outcomes: Table = field(default_factory=Table)
    cancels: Table = field(default_factory=Table)
    names: list[str] = []
    """For a watched program, the id that it gave each task."""
    roles: dict[int, Role] = {}
    bounded: bool = True
    """Whether the plan's number of workers is a limit."""
    sampled: bool = False
    """Whether the processes were sampled, where they could not be traced."""
    output: str = ""
    end: int = 0

    def all[R: Record](self, kind: type[R]) -> list[R]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def victims(self) -> set[int]:
        """The processes at which a lethal fault was aimed."""
        return {victim for fired in self.all(Fired) if self.plan.faults[fired.fault].lethal for victim in fired.victims}

    def first[R: Record](self, kind: type[R]) -> R | None:
        return next((event for event in self.events if isinstance(event, kind)), None)
