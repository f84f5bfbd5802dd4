"""A thread stands still at a system call, to widen a race. The other end may be killed meanwhile."""

from collections.abc import Iterator

from forkcheck.faults.interface import MS, Aim, Effect, FaultPoint, Script, Strike
from forkcheck.model.faults import KILL, Hold, Signal


class HoldEffect(Effect[Hold]):
    @staticmethod
    def aims_at(at: FaultPoint) -> Iterator[Aim]:
        call, side, hold = at.point.syscall, at.point.side, at.fault("aimed-hold", Hold(25))
        if side == "during":
            return
        # Until a newborn has set its own handlers, it has those of its parent.
        yield (-1 if (at.role, call, side) == ("worker", "sigaction", "before") else 2), (hold,)
        if at.role != "worker" and at.exposed_workers:
            kill = at.fault("aimed-kill", Signal(KILL), "workers", at.exposed_workers)
            yield (-1 if call == "write" else 1), (hold, kill)
        if at.role != "owner" and side == "before":
            cost = 3 if at.phase != "starting" else -1 if at.role == "worker" else 0
            yield cost, (hold, at.fault("aimed-kill", Signal(KILL), "owner"))

    def describe(self, whom: str, moment: str) -> str:
        return f"hold {whom} for {self.action.duration_ms} ms {moment}"

    def label(self) -> str:
        return "held"

    def fire(self, strike: Strike) -> Script:
        strike.begin()
        strike.hold_thread()
        yield self.action.duration_ms * MS
        strike.release_thread()
        strike.cease()
