"""The supervision core: seats, each kept filled by one child of the keeper at a time.

A seat is refilled only after the keeper has reaped its last child, so there are never more children than seats.
The pool and `supervise` are both subclasses, and one thread drives each.
"""

from __future__ import annotations

import math
import os
import weakref
from abc import ABC, abstractmethod
from time import monotonic
from typing import Generic, TypeVar

from forkpool.errors import BrokenPool, describe_exit
from forkpool.kernel import descendants, events, parcels
from forkpool.supervision import keeper
from forkpool.supervision.keeper_link import KeeperLink
from forkpool.supervision.starters import KeeperStart

NEVER = math.inf
START_ATTEMPTS = 6  # deaths at start, in a row in one seat, that count as "cannot start"
_FORK_ATTEMPTS = 10  # refused forks in a row that count as the same, if no child at all is alive
_PAUSES_SECONDS = (0.0, 0.0, 0.004, 0.016, 0.064, 0.256, 0.5)  # before a fork, by the number of setbacks
_RESEND_SECONDS = 0.01
_LONGEST_WAIT_SECONDS = 86400.0  # poll takes a C int of milliseconds
_NOT_LOADED = "a worker could not import the main module or unpickle the initializer, and has printed its traceback"


class Seat:
    def __init__(self, number: int, role: int = 0) -> None:
        self.number = number
        self.role = role
        self.filled = False  # from the command to fork until the report of the reaping
        self.pid = 0
        self.ready = False
        self.dismissed = False  # asked to leave; killed at the deadline
        self.deadline = NEVER  # of an empty seat: when to fill it
        self.setbacks = 0  # forks since a child here last did something useful
        self.failed_starts = 0
        self.failed_forks = 0


_S = TypeVar("_S", bound=Seat)


class SeatManager(ABC, Generic[_S]):
    link: KeeperLink

    def __init__(self) -> None:
        self.seats: dict[int, _S] = {}
        self._next_deadline = NEVER  # no later than the earliest seat's

    def start_keeper(self, start: KeeperStart) -> None:
        _managers.add(self)  # until now a fork may take it over
        self.link = KeeperLink(start)

    @abstractmethod
    def equip(self, seat: _S) -> list[int]:
        """The descriptors for the seat's next child, which are closed once they are sent. May raise OSError."""

    @abstractmethod
    def unequip(self, seat: _S) -> None:
        """Release what `equip` made, if anything."""

    @abstractmethod
    def on_event(self, seat: _S, kind: int, value: int) -> None:
        """The child is BORN, is READY, is DONE with a batch, has ANSWERED, or has CLOSED a descriptor."""

    @abstractmethod
    def on_exit(self, seat: _S, exitcode: int) -> bool:
        """The child has been reaped. Returns whether to fill the seat again."""

    @abstractmethod
    def on_deadline(self, seat: _S) -> None:
        """The deadline of a filled seat has come."""

    @abstractmethod
    def on_broken(self, error: BrokenPool) -> None:
        """Children cannot be started."""

    def add(self, seat: _S, delay_seconds: float = 0.0) -> None:
        self.seats[seat.number] = seat
        if delay_seconds:
            self.set_deadline(seat, delay_seconds)
        else:
            self._fill(seat)

    def set_deadline(self, seat: _S, seconds: float) -> None:
        seat.deadline = deadline = monotonic() + seconds
        if deadline < self._next_deadline:
            self._next_deadline = deadline

    def dismiss(self, seat: _S, grace_seconds: float) -> None:
        """Drop an empty seat. Give a child this long to leave, and then kill it."""
        if not seat.filled:
            self.unequip(seat)
            del self.seats[seat.number]
            return
        seat.dismissed = True
        self.set_deadline(seat, grace_seconds)

    def send_signal(self, seat: _S, number: int, command: int = keeper.SIGNAL) -> bool:
        try:
            self.link.command(command, seat.number, number)
        except OSError:
            return False
        return True

    def patience(self) -> float | None:
        """The milliseconds for which `link.wait` may wait."""
        if self._next_deadline == NEVER:
            return None
        return max(0.0, min(self._next_deadline - monotonic(), _LONGEST_WAIT_SECONDS)) * 1000

    def handle(self, kind: int, number: int, value: int) -> None:
        if kind == events.WAKE:
            return
        if kind == events.LINGERING:
            self.link.gone = self.link.lingering = True
            return
        seat = self.seats[number]
        if kind == events.DONE or kind == events.ANSWERED or kind == events.CLOSED:
            self.on_event(seat, kind, value)
        elif kind == events.BORN:
            seat.pid = value
            self.on_event(seat, kind, value)
        elif kind == events.READY:
            seat.pid, seat.ready, seat.failed_starts = value, True, 0
            self.on_event(seat, kind, value)
        elif kind == events.EXITED:
            self._exited(seat, value)
        elif kind == events.NOT_LOADED:
            self.on_broken(BrokenPool(_NOT_LOADED))
        else:
            self._not_forked(seat, OSError(value, os.strerror(value)))

    def meet_deadlines(self) -> None:
        if self._next_deadline == NEVER or (now := monotonic()) < self._next_deadline:
            return
        for seat in [seat for seat in self.seats.values() if seat.deadline <= now]:
            if seat.number not in self.seats:
                continue
            seat.deadline = NEVER
            if not seat.filled:
                self._fill(seat)
            elif not seat.dismissed:
                self.on_deadline(seat)
            elif not self.send_signal(seat, 0, keeper.KILL):
                self.set_deadline(seat, _RESEND_SECONDS)
        self._next_deadline = min((seat.deadline for seat in self.seats.values()), default=NEVER)

    def end_keeper(self) -> BrokenPool:
        """End the keeper and all below it. Returns the error to give if nobody had asked for that."""
        self.link.abort()
        exitcode = self.link.reap()
        if exitcode != 0:  # the children die with the keeper, but what they started would live on
            while pending := list(self.link.wait(0)):
                for kind, number, value in pending:
                    if kind in (events.BORN, events.READY, events.EXITED) and number in self.seats:
                        self.seats[number].pid = 0 if kind == events.EXITED else value
            for seat in self.seats.values():
                if seat.pid:
                    descendants.kill_group(seat.pid)
        ending = "ended" if exitcode is None else describe_exit(exitcode)
        return BrokenPool(f"the keeper (process {self.link.pid}) {ending}, and its workers with it")

    def release(self, forked: bool = False) -> None:
        """Close every descriptor and mapping."""
        _managers.discard(self)
        for seat in self.seats.values():
            self.unequip(seat)
        self.seats.clear()
        if hasattr(self, "link"):
            self.link.close(forked)

    def disown(self) -> None:
        """In a fork of the owner: let go of what belongs to the owner."""
        self.release(forked=True)

    def _fill(self, seat: _S) -> None:
        seat.setbacks += 1
        try:
            descriptors = self.equip(seat)
            try:
                self.link.command(keeper.FORK, seat.number, seat.role, descriptors)
            finally:
                parcels.close_all(descriptors)
        except OSError as error:
            self._not_forked(seat, error)
        else:
            seat.filled = True

    def _vacate(self, seat: _S, refill: bool) -> None:
        self.unequip(seat)
        seat.filled = seat.ready = seat.dismissed = False
        seat.pid = 0
        if refill:
            self.set_deadline(seat, _PAUSES_SECONDS[min(seat.setbacks, len(_PAUSES_SECONDS) - 1)])
        else:
            del self.seats[seat.number]

    def _exited(self, seat: _S, exitcode: int) -> None:
        seat.failed_forks = 0
        seat.failed_starts += not (seat.ready or seat.dismissed)
        refill = self.on_exit(seat, exitcode)
        self._vacate(seat, refill)
        if refill and seat.failed_starts >= START_ATTEMPTS:
            ending = describe_exit(exitcode)
            self.on_broken(BrokenPool(f"a worker died at start {START_ATTEMPTS} times in a row; the last {ending}"))

    def _not_forked(self, seat: _S, error: OSError) -> None:
        seat.failed_forks += 1
        self._vacate(seat, not seat.dismissed)
        if self.seats and all(other.failed_forks >= _FORK_ATTEMPTS and not other.pid for other in self.seats.values()):
            self.on_broken(BrokenPool(f"no worker can be started: {error}"))


def _disown_all() -> None:
    for manager in list(_managers):
        manager.disown()


_managers: weakref.WeakSet[SeatManager] = weakref.WeakSet()  # type: ignore[type-arg]
os.register_at_fork(after_in_child=_disown_all)
