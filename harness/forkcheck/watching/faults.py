"""Draws the faults for a watched program, whose tasks and length are not known beforehand."""

from collections.abc import Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from forkcheck.faults import faults_of
from forkcheck.faults.interface import Draw, Moment
from forkcheck.model.dice import Dice
from forkcheck.model.errors import UsageError, suggest
from forkcheck.model.faults import ENDS_OWNER, KILL, Anchor, Fault, FaultKind
from forkcheck.model.plan import Plan
from forkcheck.model.scenario import Faults
from forkcheck.model.units import Milliseconds, SignalName, Span

KINDS: dict[str, tuple[FaultKind, ...]] = {
    "worker-crash": ("kill-busy", "kill-busy", "kill-all"),
    "signal-storm": ("storm-owner", "storm-workers", "storm-group"),
    "parent-exit": ("kill-owner",),
    **{kind: (kind,) for kind in ("kill-busy", "kill-all", "kill-owner", "term-owner")},
    **{kind: (kind,) for kind in ("storm-owner", "storm-workers", "storm-group")},
}
_SYNONYMS = {
    "crash": "worker-crash",
    "kill-worker": "worker-crash",
    "storm": "signal-storm",
    "kill-parent": "parent-exit",
}
# Servers give SIGWINCH a meaning of their own.
_RANGES = Faults(
    kill_signals=(KILL,),
    storm_signals=tuple(map(SignalName, ("SIGCHLD", "SIGURG", "SIGSTOP"))),
    storm_rate=Span(1000, 5000),
    storm_duration=Milliseconds(30, 150),
)
_READY = Anchor("return", 0)
_UNKNOWN_LENGTH_MS = 2000
_LONGEST_MS = 600_000
_ROUNDS = 3


def kinds_named(names: Sequence[str]) -> list[tuple[FaultKind, ...]]:
    for name in names:
        if _SYNONYMS.get(name, name) not in KINDS:
            raise UsageError(f"no fault is named {name!r}; {suggest(name, KINDS)}")
    return [KINDS[_SYNONYMS.get(name, name)] for name in names]


def faulted(plan: Plan, kinds: list[tuple[FaultKind, ...]], seed: int) -> Iterator[Plan]:
    for index in count():
        yield replace(plan, faults=tuple(_draw(Dice.seeded(f"{seed}/{index}"), plan, kinds)))


class _AfterReady:
    def __init__(self, delay_ms: int) -> None:
        self._delay_ms = delay_ms

    def busy(self, *, early: bool = False) -> Moment:
        return Moment(_READY, "running", self._delay_ms)

    idle = before_work = busy


def _draw(dice: Dice, plan: Plan, kinds: list[tuple[FaultKind, ...]]) -> Iterator[Fault]:
    """The first comes at once, since the program may be short. The last leaves it half its time to recover."""
    span_ms = min(int(plan.seconds * 500) if plan.seconds else _UNKNOWN_LENGTH_MS, _LONGEST_MS)
    for choices in kinds:
        delays = [0, *(dice.between(turn * span_ms // _ROUNDS, (turn + 1) * span_ms // _ROUNDS) for turn in (1, 2))]
        if choices[0] in ENDS_OWNER:
            delays = [dice.between(0, min(span_ms, 20)) if len(kinds) == 1 else min(span_ms, 200)]
        for turn, delay_ms in enumerate(delays):
            kind = dice.pick(choices) if turn else choices[0]
            yield from faults_of(Draw(kind, dice, _RANGES, plan.workers, _AfterReady(delay_ms)))
