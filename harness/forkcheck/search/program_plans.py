"""Draws the faults for a watched program, whose tasks and length are not known beforehand.

A fault fires within 80 ms. With a time it fires three more times, and leaves the last two thirds, or else the last 10
s, to recover in. Without one it fires again whenever the run has grown about four times as long. A lone fault that ends
the program comes early in the first run, and at any of these times in later ones.
"""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise

from msgspec.structs import replace

from forkcheck.faults import DRAWN, faults_of
from forkcheck.faults.interface import Draw, Moment
from forkcheck.model.dice import Dice
from forkcheck.model.errors import UsageError, suggest
from forkcheck.model.faults import DOOMING, ENDS_OWNER, KILL, Anchor, Fault, FaultKind, time_for_faults
from forkcheck.model.plan import Plan
from forkcheck.model.scenario import Faults
from forkcheck.model.units import Milliseconds, SignalName, Span

Kinds = tuple[FaultKind, ...]
"""What one name stands for. The first kind comes first."""

KINDS: dict[str, Kinds] = {
    "worker-crash": ("kill-busy", "kill-busy", "kill-all"),
    "signal-storm": ("storm-owner", "storm-workers", "storm-group"),
    "parent-exit": ("kill-owner",),
    # For a program, "signal-group" stands for Ctrl-C.
    **{kind: (kind,) for kind in DRAWN if not kind.startswith("ctrl-c")},
}
_SYNONYMS = {
    "crash": "worker-crash",
    "kill-worker": "worker-crash",
    "storm": "signal-storm",
    "kill-parent": "parent-exit",
}
# Servers give SIGWINCH and SIGHUP meanings of their own.
_RANGES = Faults(
    kill_signals=(KILL,),
    stop_signals=tuple(map(SignalName, ("SIGINT", "SIGTERM"))),
    storm_signals=tuple(map(SignalName, ("SIGCHLD", "SIGURG", "SIGSTOP"))),
    storm_rate=Span(1000, 5000),
    storm_duration=Milliseconds(30, 150),
)
_GROWING_MS = [20 * 4**turn for turn in range(8)]
_LONGEST_MS = 600_000


def kinds_named(names: Sequence[str]) -> list[Kinds]:
    for name in names:
        if _SYNONYMS.get(name, name) not in KINDS:
            raise UsageError(f"no fault is named {name!r}; {suggest(name, KINDS)}")
    return [KINDS[_SYNONYMS.get(name, name)] for name in names]


def faulted(plan: Plan, kinds: list[Kinds], seed: int) -> Iterator[Plan]:
    """Of the faults that end the program, each run has one."""
    endings = [choices for choices in kinds if choices[0] in ENDS_OWNER]
    others = [choices for choices in kinds if choices not in endings]
    rounds = _rounds(plan)
    for index in count():
        dice = Dice.seeded(f"{seed}/{index}")
        faults: list[Fault] = []
        turns = [(choices, turn) for turn in range(len(rounds)) for choices in others]
        # Stillbirths last until the program gives up, so there is one spell of them.
        turns = [(choices, turn) for choices, turn in turns if not turn or choices[0] not in DOOMING]
        if endings:
            # The others have their turns first. On its own, it comes early in the first run, lest it come too late.
            last = len(rounds) - 1 if plan.seconds else 1
            turns.append((endings[index % len(endings)], last if others else dice.between(0, last) if index else 0))
        for choices, turn in turns:
            moments = _AtWork(dice.between(*rounds[turn]))
            faults += faults_of(Draw(dice.pick(choices) if turn else choices[0], dice, _RANGES, plan.workers, moments))
        yield replace(plan, faults=tuple(faults))


def _rounds(plan: Plan) -> list[tuple[int, int]]:
    """Spans of milliseconds from when the program is at work. The first is early, since it may be over soon."""
    if not plan.seconds:
        return list(pairwise(_GROWING_MS))
    last_ms = min(int(1000 * time_for_faults(plan.seconds)), _LONGEST_MS - _RANGES.storm_duration.high)
    first_ms = min(_GROWING_MS[1], last_ms // 4)
    return list(pairwise([first_ms // 4, *(first_ms + turn * (last_ms - first_ms) // 3 for turn in range(4))]))


class _AtWork:
    """Its one anchor is that it is at work. The supervisor waits for a worker that is busy or idle, as need be."""

    def __init__(self, delay_ms: int) -> None:
        self._moment = Moment(Anchor("return", 0), "running", delay_ms)

    def busy(self, *, early: bool = False) -> Moment:
        return self._moment

    def idle(self) -> Moment:
        return self._moment._replace(phase="idle")

    def before_work(self) -> Moment:
        return self._moment._replace(phase="starting")
