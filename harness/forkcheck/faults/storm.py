"""Thousands of signals a second that end no process. A `signal-` fault follows them with one that does."""

import signal
from functools import partial
from itertools import cycle

from msgspec.structs import replace

from forkcheck.faults.interface import MS, Draw, Effect, Script, Strike
from forkcheck.model.dice import MILLISECONDS, Dice
from forkcheck.model.faults import Fault, FaultKind, Signal, Storm, Victims

_STOPS = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_MOST_PER_SECOND = 20_000
"""Over all victims. Each signal is a stop for the tracer to handle, and more would starve the pool."""


def _storm(kind: FaultKind, target: Victims, draw: Draw) -> list[Fault]:
    dice, ranges = draw.dice, draw.ranges
    signals = tuple(dict.fromkeys([dice.pick(ranges.storm_signals), *dice.some(ranges.storm_signals, 40)]))
    storm = Storm(signals, dice.scaled(ranges.storm_rate, 1), dice.scaled(ranges.storm_duration, 1))
    fault = draw.fault(storm, draw.moments.busy(early=True), target, dice.pick([1, draw.workers]))
    if draw.kind == kind:
        return [fault]
    stop, delay_ms = Signal(dice.pick(ranges.stop_signals)), fault.delay_ms + dice.between(0, storm.duration_ms)
    return [replace(fault, kind=kind), replace(fault, action=stop, delay_ms=delay_ms)]


class StormEffect(Effect[Storm]):
    drawn = {
        **dict.fromkeys(("storm-workers", "signal-workers"), partial(_storm, "storm-workers", "workers")),
        **dict.fromkeys(("storm-owner", "signal-owner"), partial(_storm, "storm-owner", "owner")),
        **dict.fromkeys(("storm-group", "signal-group"), partial(_storm, "storm-group", "group")),
    }

    def simplified(self, dice: Dice) -> Storm:
        storm = self.action
        signals = tuple(name for name in storm.signals if dice.keep()) or storm.signals[:1]
        return Storm(signals, storm.rate, dice.at_most(storm.duration_ms, MILLISECONDS[1:]))

    def describe(self, whom: str, moment: str) -> str:
        pace = f"{self.action.rate:,} a second for {self.action.duration_ms} ms"
        return f"storm {whom} with {', '.join(self.action.signals)}, {pace}, {moment}"

    def label(self) -> str:
        return f"storm of {', '.join(self.action.signals)}"

    def fire(self, strike: Strike) -> Script:
        strike.begin()
        clock, numbers = strike.state, [name.number for name in self.action.signals]
        if stops := _STOPS.intersection(numbers):
            numbers.append(signal.SIGCONT)
        due, end, sent = clock.now, clock.now + self.action.duration_ms * MS, 0
        for turn, number in enumerate(cycle(numbers)):
            if (turn >= len(numbers) and clock.now >= end) or not (alive := strike.send(number)):
                break
            sent += alive
            due = max(due + int(1e9 / min(self.action.rate, _MOST_PER_SECOND / alive)), clock.now)
            yield due - clock.now
        if stops:
            strike.send(signal.SIGCONT)
        strike.cease(sent)
