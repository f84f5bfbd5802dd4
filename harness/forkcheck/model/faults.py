"""A fault, as it is stored: what is done, to whom, and at which moment. `forkcheck.faults` has the rest of each."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from forkcheck.model.codec import Value
from forkcheck.model.contract import Count
from forkcheck.model.units import SignalName

Duration = Annotated[int, Meta(ge=0, le=600_000)]
Role = Literal["owner", "helper", "worker", "subprocess"]
Phase = Literal["starting", "idle", "receiving", "running", "replying", "retiring", "shutting down"]
Family = Literal[
    "read", "write", "poll", "lock", "sleep", "accept", "pipe", "close",
    "fork", "thread", "exec", "setup", "sigaction", "kill", "wait", "exit",
]  # fmt: skip
Ending = Literal["term-owner", "kill-owner", "signal-owner", "signal-group", "ctrl-c", "ctrl-c-twice"]
Dooming = Literal["stillbirth"]
AtCalls = Literal["aimed-kill", "aimed-signal", "aimed-hold", "aimed-fail"]
AtPlaces = Literal["place-pause", "place-interrupt", "place-kill"]
FaultKind = Literal[
    "kill-busy", "kill-idle", "kill-several", "kill-all", Dooming,
    "storm-workers", "storm-owner", "storm-group", "signal-workers", Ending, AtCalls, AtPlaces,
]  # fmt: skip
Victims = Literal["here", "workers", "busy-workers", "idle-workers", "owner", "group"]

ENDS_OWNER = frozenset(get_args(Ending))
DOOMING = frozenset(get_args(Dooming))
"""The kinds under which workers die as they start."""
AT_CALLS, AT_PLACES = frozenset(get_args(AtCalls)), frozenset(get_args(AtPlaces))
AIMED = AT_CALLS | AT_PLACES

KILL, TERM, INT = SignalName("SIGKILL"), SignalName("SIGTERM"), SignalName("SIGINT")
HARMLESS = frozenset({"SIGCHLD", "SIGWINCH", "SIGURG", "SIGSTOP", "SIGCONT"})
"""The signals that end no process, whatever handlers it has."""


def time_for_faults(seconds: float) -> float:
    """Of the time that a program has left. The rest, two thirds or else 10 s, is for it to recover in."""
    return max(seconds / 3, seconds - 10)


class Anchor(Value, frozen=True):
    """An event: a step is called or returns, its `index`-th task starts or ends, or the point's actor is born."""

    event: Literal["birth", "call", "return", "task-start", "task-end"]
    step: Count = 0
    index: Count = 0


class Actor(Value, frozen=True):
    """A thread, by birth order: process 0 is the owner, and thread 0 is a process's main thread."""

    role: Role
    process: Count
    thread: Count = 0


class Place(Value, frozen=True):
    """Where the interpreter could switch threads, named so that an edit elsewhere in the file does not move it.

    `line` is the line's text, which `repeat` earlier lines of the function have too.
    """

    module: str
    function: str
    line: str
    event: Annotated[str, Meta(pattern="^(start$|loop$|before |after )")]
    """The function starts, a loop goes round, or the line calls the function that is named."""
    repeat: Count = 0


class Point(Value, frozen=True):
    """The `nth` system call of a family since the anchor, made by `actor` or else by the anchor's own thread.

    With a `place` instead, it is the `nth` time that any thread like the actor gets there: one in a process of its
    role, and a main thread if it is one.
    """

    side: Literal["before", "during", "after"]
    syscall: Family | None = None
    nth: Annotated[int, Meta(ge=1)] = 1
    actor: Actor | None = None
    place: Place | None = None

    def __post_init__(self) -> None:
        if bool(self.syscall) == bool(self.place) or (self.place and (not self.actor or self.side != "before")):
            raise ValueError('a point needs a system call, or else a place with an actor and the side "before"')


class Action(Value, frozen=True, tag_field="do", tag=str.lower):
    pass


class Signal(Action, frozen=True):
    signal: SignalName


class Storm(Action, frozen=True):
    """Each victim gets `rate` signals a second, taken in turn from `signals`."""

    signals: Annotated[tuple[SignalName, ...], Meta(min_length=1)]
    rate: Annotated[int, Meta(ge=1, le=10_000)]
    duration_ms: Duration


class Hold(Action, frozen=True):
    """The thread at the point stands still while the others go on. At a place, it does so without the GIL.

    It may end early, `until` the others can go no further. With "next call", an owner that is letting the pool come to
    rest then goes on with its calls, and the hold lasts until the others can go no further again.
    """

    duration_ms: Duration
    until: Literal["time", "rest", "next call"] = "time"


class Fail(Action, frozen=True):
    """The system call at the point is not made, and returns this error."""

    error: Literal["EAGAIN", "ENOMEM", "EMFILE"]


class Stillbirth(Action, frozen=True):
    """The victims are killed, and so is each new process at its birth, until the pool stops forking."""


class Fault(Value, frozen=True):
    """`target` is the process where the fault fires ("here"), or else `count` of the live workers from `slot` on."""

    kind: FaultKind
    phase: Phase
    action: Signal | Storm | Hold | Fail | Stillbirth
    anchor: Anchor
    point: Point | None = None
    delay_ms: Duration = 0
    target: Victims = "here"
    slot: Count = 0
    count: Annotated[int, Meta(ge=1)] = 1

    def __post_init__(self) -> None:
        if self.anchor.event == "birth" and not (self.point and self.point.actor):
            raise ValueError("a fault that counts from a birth needs a point with an actor")
        if isinstance(self.action, Hold | Fail) and (self.point is None or self.delay_ms):
            raise ValueError("a hold or a failed call needs a point, and no delay")
        if self.action == Signal(SignalName("SIGSTOP")):
            raise ValueError("SIGSTOP belongs in a storm, which ends with SIGCONT")
        if isinstance(self.action, Fail) and self.point and (self.point.side != "before" or self.place):
            raise ValueError("only a system call can be failed, and only before it is made")
        if self.place and self.delay_ms:
            raise ValueError("a fault at a place has no delay")

    @property
    def place(self) -> Place | None:
        return self.point.place if self.point else None

    @property
    def site(self) -> Role:
        """The role of the process in which the fault is triggered."""
        if self.point and self.point.actor:
            return self.point.actor.role
        return "worker" if self.anchor.event.startswith("task") else "owner"

    @property
    def victim(self) -> Role:
        if self.target == "here":
            return self.site
        return "owner" if self.target in ("owner", "group") else "worker"

    @property
    def signals(self) -> tuple[SignalName, ...]:
        match self.action:
            case Signal(signal=name):
                return (name,)
            case Storm(signals=names):
                return names
            case Stillbirth():
                return (KILL,)
        return ()

    @property
    def lethal(self) -> bool:
        """Whether a sound process may die of it."""
        return not HARMLESS.issuperset(self.signals)

    @property
    def is_kill(self) -> bool:
        """Whether its victim's death is the usual end of it. An owner cleans up after any signal but SIGKILL."""
        return KILL in self.signals or (self.lethal and self.victim == "worker")
