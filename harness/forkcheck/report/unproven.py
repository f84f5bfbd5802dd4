"""What a report leaves open: the things that no run tried, and the runs that proved less than was planned."""

from typing import get_args

from forkcheck.invariants.facts import listing
from forkcheck.model.faults import FaultKind
from forkcheck.model.plan import CRASHES
from forkcheck.model.summary import Summary, Tally
from forkcheck.model.units import counted
from forkcheck.model.verdict import Invariant, Result

_MOST_DOUBTS = 3
_MOST_NAMED = 5
_DOUBTS = {
    "fault did not fire": "a planned fault did not fire",
    "pool did not open": "the pool did not open",
    "starved": "the machine was too busy to judge the run",
    "out of time": "the time ran out before the run's end",
    "stalled": "the time ran out while the run stood still, which may be a hang",
    "host limit": "the run met a limit of this machine",
}
_SAMPLED = "ptrace is denied here, so short lives went unseen"


def unproven(summary: Summary) -> dict[str, str]:
    idle = [name for name, tally in summary.invariants.items() if not (tally.passed or tally.failed or tally.accepted)]
    doubts = (f"{counted(runs, 'run')}: {_DOUBTS.get(doubt, doubt)}" for doubt, runs in summary.doubts.items())
    notes = {"invariants not tested": ", ".join(idle)}
    for group in ("faults", "calls and tasks", "options"):
        notes[f"{group} not tried"] = ", ".join(name for name in summary.not_exercised if _group(name) == group)
    notes["runs that proved less"] = "; ".join(doubts)
    notes["only sampled"] = _SAMPLED if summary.subject.sampled else ""
    return {label: note for label, note in notes.items() if note}


def untried(summary: Summary) -> str:
    """Names what a longer search would reach, and what it takes other scenarios to reach unless that is much."""
    missed = [name for name in summary.not_exercised if name not in summary.left_out]
    faults = sum(_group(name) == "faults" for name in summary.left_out)
    sizes = {"fault": faults, "other feature" if faults else "feature": len(summary.left_out) - faults}
    others = " and ".join(counted(size, noun) for noun, size in sizes.items() if size)
    if 0 < len(summary.left_out) <= _MOST_NAMED:
        others = f"{others} ({listing(summary.left_out)})"
    return "; ".join(filter(None, [listing(missed), others and f"{others} that these scenarios do not draw"]))


def doubt_of(name: Invariant, result: Result) -> str:
    """Why the run is inconclusive for this invariant."""
    worded = (reason.removeprefix(f"{name}: ") for reason in result.reasons if reason.startswith(f"{name}: "))
    return next(worded, result.doubt or _SAMPLED)


def note_doubts(tally: Tally, *doubts: str) -> None:
    tally.doubts = list(dict.fromkeys([*tally.doubts, *(_DOUBTS.get(doubt, doubt) for doubt in doubts)]))[:_MOST_DOUBTS]


def _group(name: str) -> str:
    return "options" if "=" in name else "faults" if name in (*get_args(FaultKind), *CRASHES) else "calls and tasks"
