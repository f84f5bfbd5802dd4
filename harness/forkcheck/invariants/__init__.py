"""The invariants, one to a module. Each is a pure function from a run's history to a verdict."""

import math
from collections.abc import Callable

from msgspec.structs import replace

from forkcheck.invariants import (
    exactly_once,
    max_workers,
    no_hang,
    no_leaks,
    no_orphans,
    no_respawn_storm,
    no_zombies,
    parallel,
    recovers,
)
from forkcheck.invariants.accounts import account_of
from forkcheck.invariants.evidence import landings, located
from forkcheck.invariants.facts import Facts
from forkcheck.model import features
from forkcheck.model.history import Called, Crashed, Cut, Doubted, Fired, History, Returned
from forkcheck.model.verdict import Doubt, Invariant, Result, Verdict

CHECKS: dict[Invariant, Callable[[Facts], Verdict]] = {
    "max-workers": max_workers.check,
    "no-zombies": no_zombies.check,
    "no-orphans": no_orphans.check,
    "exactly-once": exactly_once.check,
    "no-hang": no_hang.check,
    "parallel": parallel.check,
    "recovers": recovers.check,
    "no-respawn-storm": no_respawn_storm.check,
    "no-leaks": no_leaks.check,
}
_NEED_TRACING = ("max-workers", "no-respawn-storm")
"""A sample can see these broken, but not kept."""


def judge(history: History) -> Result:
    facts = Facts(history)
    verdicts = {name: check(facts) for name, check in CHECKS.items()}
    fired = sorted({event.fault for event in history.all(Fired)})
    doubt, calls = _doubt(history, fired), history.all(Called)
    for name, verdict in verdicts.items():
        spoiled = name == "recovers" and verdict.status != "pass" if doubt == "fault did not fire" else doubt
        unknowable = name in _NEED_TRACING or (name == "exactly-once" and facts.harmed < math.inf)
        if (spoiled or (history.sampled and unknowable and verdict.status == "pass")) and not verdict.breach:
            verdicts[name] = Verdict("inconclusive")
        elif verdict.breach:
            verdicts[name] = replace(verdict, breach=located(facts, verdict.breach))
    reasons = []
    for doubted in history.all(Doubted):
        if doubted.even_if_broken or not verdicts[doubted.invariant].breach:
            verdicts[doubted.invariant] = Verdict("inconclusive")
            reasons.append(f"{doubted.invariant}: {doubted.text}")
    hung_at = calls[-1].step if facts.stall and calls else None
    exercised = _exercised(history, fired)
    return Result(
        verdicts,
        exercised,
        fired,
        doubt,
        reasons=reasons,
        account=account_of(facts),
        hung_at=hung_at,
        landings=landings(history),
    )


def _doubt(history: History, fired: list[int]) -> Doubt:
    cut = history.first(Cut)
    if cut and cut.why in ("starved", "out of time", "stalled"):
        return cut.why
    if history.plan.open_ended:
        # Its length is not known, so the later of its faults may well come too late.
        return "fault did not fire" if history.plan.faults and not fired else ""
    opened = history.first(Returned)
    if opened and opened.error and not fired and not history.plan.dooms_newborns:
        return "pool did not open"
    return "fault did not fire" if len(fired) < len(history.plan.faults) else ""


def _exercised(history: History, fired: list[int]) -> list[str]:
    plan = history.plan
    used = features.of_setup(plan).union(*(plan.steps[call.step].features for call in history.all(Called)))
    used |= {plan.faults[index].kind for index in fired} | {crash.kind for crash in history.all(Crashed)}
    return sorted(used)
