"""A thread stands still at a system call or a place, to widen a race. The other end may be killed meanwhile."""

from collections.abc import Iterator

from msgspec.structs import replace

from forkcheck.faults.interface import MS, Aim, Effect, FaultPoint, Script, Strike
from forkcheck.model.dice import Dice
from forkcheck.model.faults import KILL, Fault, FaultKind, Hold, Signal

_LONGEST_PAUSE_MS = 200
"""Where some thread spins, the others never come to rest."""


class HoldEffect(Effect[Hold]):
    @staticmethod
    def aims_at(at: FaultPoint) -> Iterator[Aim]:
        if at.point.side != "during":
            yield from _with_kills(at, at.fault("aimed-hold", Hold(25)), "aimed-kill")

    @staticmethod
    def aims_at_place(at: FaultPoint) -> Iterator[Aim]:
        pause = Hold(_LONGEST_PAUSE_MS, "next call" if at.precedes_call else "rest")
        yield from _with_kills(at, at.fault("place-pause", pause), "place-kill")

    def simplified(self, dice: Dice) -> Hold:
        return (
            replace(self.action, until="rest") if self.action.until == "next call" and not dice.keep() else self.action
        )

    def describe(self, whom: str, moment: str) -> str:
        return {
            "time": f"hold {whom} for {self.action.duration_ms} ms {moment}",
            "rest": f"pause {whom} {moment}, until the others can go no further",
            "next call": f"pause {whom} {moment}, while the next calls go ahead",
        }[self.action.until]

    def label(self) -> str:
        return "held" if self.action.until == "time" else "paused"

    def fire(self, strike: Strike) -> Script:
        strike.begin()
        strike.hold_thread()
        if self.action.until == "time":
            yield self.action.duration_ms * MS
        else:
            yield from self._until_rest(strike)
        if self.action.until == "next call" and strike.let_owner_go_on():
            yield from self._until_rest(strike)
        strike.release_thread()
        strike.cease()

    def _until_rest(self, strike: Strike) -> Script:
        """Until all threads sleep at two looks, with nothing done between them though each brief sleep has run out."""
        clock = strike.state
        end, rested = clock.now + self.action.duration_ms * MS, None
        # A kill at the same point comes first.
        yield 0
        while clock.now < end:
            seconds = strike.seconds_to_rest()
            if seconds is not None and rested == clock.progress:
                return
            rested = None if seconds is None else clock.progress
            yield min(int((seconds or 0) * 1e9) + MS // 2, end - clock.now)


def _with_kills(at: FaultPoint, hold: Fault, kind: FaultKind) -> Iterator[Aim]:
    yield (hold,)
    if at.role != "worker" and at.exposed_workers:
        yield hold, at.fault(kind, Signal(KILL), "workers", at.exposed_workers)
    if at.role != "owner" and at.point.side == "before":
        yield hold, at.fault(kind, Signal(KILL), "owner")
