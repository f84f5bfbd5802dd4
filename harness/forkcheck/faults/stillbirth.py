"""The workers are killed, and so is each new one at its birth, until the pool stops forking."""

from forkcheck.faults.interface import Effect, Script, Strike
from forkcheck.model.faults import KILL, Stillbirth

QUIET_NS = 250_000_000
"""A pool that has not forked for this long has stopped respawning, or backs off."""


class StillbirthEffect(Effect[Stillbirth]):
    drawn = {"stillbirth": lambda draw: [draw.fault(Stillbirth(), draw.moments.before_work(), "workers", draw.workers)]}
    needs_victims = False

    def describe(self, whom: str, moment: str) -> str:
        return f"SIGKILL the workers {moment}, and each new one at its birth"

    def label(self) -> str:
        return KILL

    def fire(self, strike: Strike) -> Script:
        strike.begin(KILL.number)
        strike.newborns_signal = KILL.number
        clock, began = strike.state, strike.state.now
        while (wait := max(began, clock.last_birth) + QUIET_NS - clock.now) > 0:
            yield wait
        strike.cease()
