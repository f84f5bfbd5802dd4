"""Draws the faults that are anchored to tasks and calls. Those aimed at system calls come from a sweep."""

from typing import Any

from forkcheck.model.faults import Anchor, Fault, Signal, Stillbirth, Storm
from forkcheck.model.plan import Collect, Step, Submit
from forkcheck.model.scenario import Faults
from forkcheck.model.units import SignalName, Span
from forkcheck.search.choices import Dice

_TARGETS: dict[str, Any] = {"workers": "workers", "owner": "owner", "group": "group"}


class Attacks:
    def __init__(self, dice: Dice, ranges: Faults, workers: int, steps: list[Step]) -> None:
        self._dice = dice
        self._ranges = ranges
        self._workers = workers
        self._steps = steps

    def draw(self, kind: Any) -> list[Fault]:
        dice, ranges, workers = self._dice, self._ranges, self._workers
        verb, _, whom = kind.partition("-")
        delay_ms = dice.scaled(Span(0, 10)) if dice.chance(30) else 0
        slot = dice.between(0, workers - 1)
        if kind == "stillbirth":
            first = next(position for position, step in enumerate(self._steps) if isinstance(step, Submit))
            return [Fault(kind, "starting", Stillbirth(), Anchor("call", first), target="workers", count=workers)]
        if verb in ("storm", "signal"):
            return self._storm(kind, _TARGETS[whom], slot)
        if whom == "owner":
            ending = Signal(SignalName(f"SIG{verb.upper()}"))
            anchor = self._idle() if dice.chance(30) else self._busy()
            return [Fault(kind, _phase(anchor), ending, anchor, delay_ms=delay_ms, target="owner")]
        kill = Signal(dice.pick(ranges.kill_signals))
        if whom == "busy":
            return [Fault(kind, "running", kill, self._busy(), delay_ms=delay_ms)]
        if whom == "idle":
            return [Fault(kind, "idle", kill, self._idle(), delay_ms=delay_ms, target="idle-workers", slot=slot)]
        anchor = self._idle() if dice.chance(30) else self._busy()
        count = workers if whom == "all" else dice.between(min(2, workers), workers)
        return [Fault(kind, _phase(anchor), kill, anchor, delay_ms=delay_ms, target="workers", slot=slot, count=count)]

    def _storm(self, kind: Any, target: Any, slot: int) -> list[Fault]:
        """A `signal-` fault is a storm that ends with a signal to stop."""
        dice, ranges = self._dice, self._ranges
        signals = tuple(dict.fromkeys([dice.pick(ranges.storm_signals), *dice.some(ranges.storm_signals, 40)]))
        storm = Storm(signals, dice.scaled(ranges.storm_rate, 1), dice.scaled(ranges.storm_duration, 1))
        aim = {"anchor": self._busy(early=True), "target": target, "slot": slot, "count": dice.pick([1, self._workers])}
        faults = [Fault(kind.replace("signal", "storm"), "running", storm, **aim)]
        if kind.startswith("signal"):
            stop = Signal(dice.pick(ranges.stop_signals))
            faults.append(Fault(kind, "running", stop, delay_ms=dice.between(0, storm.duration_ms), **aim))
        return faults

    def _busy(self, *, early: bool = False) -> Anchor:
        batches = [(position, step) for position, step in enumerate(self._steps) if isinstance(step, Submit)]
        position, batch = batches[0] if early else self._dice.pick(batches)
        return Anchor("task-start", position, 0 if early else self._dice.scaled(Span(0, batch.count - 1), 1))

    def _idle(self) -> Anchor:
        collects = [position for position, step in enumerate(self._steps) if isinstance(step, Collect)]
        return Anchor("return", self._dice.pick(collects))


def _phase(anchor: Anchor) -> Any:
    return "running" if anchor.event == "task-start" else "idle"
