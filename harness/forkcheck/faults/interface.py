"""What each module of faults provides, and what it is given to draw, aim and fire with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar, NamedTuple, Protocol

from forkcheck.model.dice import Dice
from forkcheck.model.faults import Action, Anchor, Fault, FaultKind, Phase, Point, Role, Victims
from forkcheck.model.scenario import Faults

MS = 1_000_000
BLOCKING = ("read", "write", "poll", "lock", "sleep", "accept", "wait")

Script = Iterator[int]
"""A fault in progress. It yields the nanoseconds to wait before it goes on."""
Aim = tuple[Fault, ...]
"""Faults that fire together at one point."""


class Moment(NamedTuple):
    anchor: Anchor
    phase: Phase
    delay_ms: int = 0


class Moments(Protocol):
    """Where in a run one drawn fault can go. That is all in which the faults of two targets differ."""

    def before_work(self) -> Moment: ...
    def busy(self, *, early: bool = False) -> Moment: ...
    def idle(self) -> Moment: ...


class Draw:
    """What one fault is drawn from."""

    def __init__(self, kind: FaultKind, dice: Dice, ranges: Faults, workers: int, moments: Moments) -> None:
        self.kind, self.dice, self.ranges, self.workers, self.moments = kind, dice, ranges, workers, moments
        self._slot = dice.between(0, workers - 1)

    def any_moment(self) -> Moment:
        return self.moments.idle() if self.dice.chance(30) else self.moments.busy()

    def fault(self, action: Any, at: Moment, target: Victims, count: int = 1) -> Fault:
        slot = self._slot if target.endswith("workers") else 0
        return Fault(self.kind, at.phase, action, at.anchor, None, at.delay_ms, target, slot, count)


class FaultPoint(NamedTuple):
    """A system call or a place of a recorded run."""

    role: Role
    phase: Phase
    anchor: Anchor
    point: Point
    exposed_workers: int
    """The pool's size if a task has started by then and some worker is alive, and else 0."""
    spot: Hashable = None
    """What it is counted as: the same for all points at one place in the code."""
    path: Hashable = None
    """What sets it apart from others at its spot, such as the calls that led there."""
    precedes_call: bool = False
    """Whether the owner lets the pool come to rest here, and then makes a call that could race with it."""
    calls: tuple[tuple[str, ...], ...] = ()
    """Those that it then makes or, at a place of its own thread, the one that it is in."""

    def fault(self, kind: FaultKind, action: Any, target: Victims = "here", count: int = 1) -> Fault:
        return Fault(kind, self.phase, action, self.anchor, self.point, target=target, count=count)


class Clock(Protocol):
    now: int
    last_birth: int
    progress: int


class Strike(Protocol):
    """What the supervisor lets a fault do to its victims, and to the thread at which it fires."""

    fault: Fault
    newborns_signal: int
    """If it is set, each new worker gets it for as long as the fault lasts."""

    @property
    def state(self) -> Clock: ...
    def begin(self, signal_number: int = 0) -> None:
        """Record that the fault has fired, and send each victim the signal, if there is one."""

    def cease(self, signals: int = 0) -> None:
        """Record the end of a fault that lasts."""

    def send(self, signal_number: int) -> int:
        """Returns how many victims were alive to get it."""

    def is_drivers_call(self) -> bool:
        """Whether forkcheck's own caller or task makes the system call at the point, and not the pool."""

    def signal_thread(self, signal_number: int) -> None: ...
    def hold_thread(self) -> None: ...
    def release_thread(self) -> None: ...
    def fail_call(self, error_number: int) -> None: ...
    def seconds_to_rest(self) -> float | None:
        """None while any thread runs. Else how long it may be until one that sleeps briefly wakes by itself."""

    def let_owner_go_on(self) -> bool:
        """Whether it was letting the pool come to rest."""


class Effect[A: Action](ABC):
    """All that is known of one action, beyond its data."""

    drawn: ClassVar[dict[FaultKind, Callable[[Draw], list[Fault]]]] = {}
    needs_victims: ClassVar[bool] = True

    def __init__(self, action: A) -> None:
        self.action = action

    @staticmethod
    def aims_at(at: FaultPoint) -> Iterator[Aim]:
        """The faults for a system call."""
        return iter(())

    @staticmethod
    def aims_at_place(at: FaultPoint) -> Iterator[Aim]:
        return iter(())

    def simplified(self, dice: Dice) -> A:
        return self.action

    @abstractmethod
    def describe(self, whom: str, moment: str) -> str: ...
    @abstractmethod
    def label(self) -> str:
        """A few words for the timeline."""

    @abstractmethod
    def fire(self, strike: Strike) -> Script: ...
