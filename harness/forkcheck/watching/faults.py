"""Draws the faults for a watched program, whose tasks and length are not known beforehand."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from msgspec.structs import replace

from forkcheck.model.errors import UsageError, suggest
from forkcheck.model.faults import Anchor, Fault, Signal, Storm
from forkcheck.model.plan import Plan
from forkcheck.model.units import SignalName
from forkcheck.search.choices import Dice, generate

KINDS = {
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
_STORM_SIGNALS = tuple(map(SignalName, ("SIGCHLD", "SIGURG", "SIGSTOP")))
_READY = Anchor("return", 0)
_UNKNOWN_LENGTH_MS = 2000
_LONGEST_MS = 600_000
_ROUNDS = 3


def kinds_named(names: Sequence[str]) -> list[tuple[str, ...]]:
    for name in names:
        if _SYNONYMS.get(name, name) not in KINDS:
            raise UsageError(f"no fault is named {name!r}; {suggest(name, KINDS)}")
    return [KINDS[_SYNONYMS.get(name, name)] for name in names]


def faulted(plan: Plan, kinds: list[tuple[str, ...]], seed: int) -> Iterator[Plan]:
    for index in count():
        yield from generate(lambda dice: replace(plan, faults=tuple(_draw(dice, plan, kinds))), [f"{seed}/{index}"])


def _draw(dice: Dice, plan: Plan, kinds: list[tuple[str, ...]]) -> Iterator[Fault]:
    """The first comes at once, since the program may be short. The last leaves it half its time to recover."""
    assert plan.program
    span_ms = min(int(plan.program.time * 500) if plan.program.time else _UNKNOWN_LENGTH_MS, _LONGEST_MS)
    for choices in kinds:
        if choices[0] in ("kill-owner", "term-owner"):
            ending = Signal(SignalName(f"SIG{choices[0].partition('-')[0].upper()}"))
            delay_ms = dice.between(0, min(span_ms, 20)) if len(kinds) == 1 else min(span_ms, 200)
            kind: Any = choices[0]
            yield Fault(kind, "running", ending, _READY, delay_ms=delay_ms, target="owner")
            continue
        for turn in range(_ROUNDS):
            delay_ms = dice.between(turn * span_ms // _ROUNDS, (turn + 1) * span_ms // _ROUNDS) if turn else 0
            yield _blow(dice, plan, dice.pick(choices) if turn else choices[0], delay_ms)


def _blow(dice: Dice, plan: Plan, kind: Any, delay_ms: int) -> Fault:
    verb, _, whom = kind.partition("-")
    target: Any = whom if whom in ("owner", "group") else "workers"
    action = Storm(_STORM_SIGNALS, dice.between(1000, 5000), dice.between(30, 150)) if verb == "storm" else None
    victims = 1 if whom == "busy" else plan.workers
    slot = dice.between(0, plan.workers - 1)
    return Fault(
        kind, "running", action or Signal(SignalName("SIGKILL")), _READY, None, delay_ms, target, slot, victims
    )
