"""One signal, which as a rule kills."""

from collections.abc import Iterator

from forkcheck.faults.interface import BLOCKING, Aim, Draw, Effect, FaultPoint, Script, Strike
from forkcheck.model.faults import HARMLESS, INT, KILL, TERM, Fault, Signal
from forkcheck.model.units import SignalName

HANDLED = SignalName("SIGURG")
"""The owner is given a handler for it, so that it interrupts a call."""


def _busy(draw: Draw) -> list[Fault]:
    kill, moment = Signal(draw.dice.pick(draw.ranges.kill_signals)), draw.moments.busy()
    return [draw.fault(kill, moment, "here" if moment.anchor.event == "task-start" else "busy-workers")]


def _idle(draw: Draw) -> list[Fault]:
    return [draw.fault(Signal(draw.dice.pick(draw.ranges.kill_signals)), draw.moments.idle(), "idle-workers")]


def _many(draw: Draw, fewest: int) -> list[Fault]:
    kill, moment = Signal(draw.dice.pick(draw.ranges.kill_signals)), draw.any_moment()
    return [draw.fault(kill, moment, "workers", draw.dice.between(min(fewest, draw.workers), draw.workers))]


def _ctrl_c(draw: Draw) -> list[Fault]:
    """A terminal signals the whole group. The second comes while the program is ending."""
    first = draw.any_moment()
    second = first._replace(delay_ms=first.delay_ms + draw.dice.between(1, 5))
    moments = [first, second] if draw.kind == "ctrl-c-twice" else [first]
    return [draw.fault(Signal(SignalName("SIGINT")), moment, "group") for moment in moments]


_STANDARD_WAITS = {"wait", "as-completed"}


class SignalEffect(Effect[Signal]):
    drawn = {
        "kill-busy": _busy,
        "kill-idle": _idle,
        "kill-several": lambda draw: _many(draw, 2),
        "kill-all": lambda draw: _many(draw, draw.workers),
        "term-owner": lambda draw: [draw.fault(Signal(TERM), draw.any_moment(), "owner")],
        "kill-owner": lambda draw: [draw.fault(Signal(KILL), draw.any_moment(), "owner")],
        "ctrl-c": _ctrl_c,
        "ctrl-c-twice": _ctrl_c,
    }

    @staticmethod
    def aims_at(at: FaultPoint) -> Iterator[Aim]:
        call, side = at.point.syscall, at.point.side
        yield (at.fault("aimed-kill", Signal(KILL)),)
        if side == "during" or (side == "before" and call in BLOCKING):
            yield (at.fault("aimed-signal", Signal(HANDLED)),)
        if side == "before" and at.role == "worker":
            yield (at.fault("aimed-signal", Signal(TERM)),)

    @staticmethod
    def aims_at_place(at: FaultPoint) -> Iterator[Aim]:
        """Only a main thread runs handlers. What an exception does to a function outside the pool is not its affair."""
        actor, place = at.point.actor, at.point.place
        assert actor and place
        yield (at.fault("place-kill", Signal(KILL)),)
        # Interrupted, the standard `wait` and `as_completed` can keep the futures' locks, whatever pool made them.
        is_callers = place.module == "concurrent.futures._base" and any(_STANDARD_WAITS & {*call} for call in at.calls)
        if at.role != "helper" and not actor.thread and not place.event.startswith("before") and not is_callers:
            yield (at.fault("place-interrupt", Signal(INT)),)

    def describe(self, whom: str, moment: str) -> str:
        return f"{self.action.signal} {whom} {moment}"

    def label(self) -> str:
        return self.action.signal

    def fire(self, strike: Strike) -> Script:
        name = self.action.signal
        if name in HARMLESS and strike.fault.target == "here":
            strike.begin()
            strike.signal_thread(name.number)
        else:
            strike.begin(name.number)
        yield from ()
