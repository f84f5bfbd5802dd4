"""A finding in one line, in the words of someone who uses the pool: what goes wrong, and when."""

from collections.abc import Iterator

from forkcheck.model import features
from forkcheck.model.faults import Fail, Fault
from forkcheck.model.operations import WORDS
from forkcheck.model.plan import CRASHES, POISONS, Plan
from forkcheck.model.verdict import Breach, Invariant

_HARMS: dict[Invariant, str] = {
    "max-workers": "Too many workers are alive",
    "no-zombies": "A dead child is not reaped",
    "no-orphans": "Processes outlive the owner",
    "exactly-once": "A task does not get its one right outcome",
    "no-hang": "The pool hangs",
    "parallel": "Fewer tasks run at once than there are workers",
    "recovers": "The pool does not recover",
    "no-respawn-storm": "The pool forks without end",
    "no-leaks": "The pool leaks",
}
_HARMS_BY_KIND = {
    "call raises": "A call raises",
    "owner dies": "The owner dies",
    "lost": "A task is lost",
    "wrong result": "A task gets a wrong result",
    "runs twice": "A task runs twice",
    "too many retries": "A task is run again too often",
    "death costs too much": "Other tasks fail too",
    "fails unharmed": "A task fails for no reason",
    "cancelled task runs": "A cancelled task runs",
    "not awaited": "The shutdown does not wait for a task",
    "zombie after shutdown": "A dead child is left after the shutdown",
}
_WORKER_PHASES = {
    "starting": "as it starts",
    "idle": "while it is idle",
    "receiving": "as it receives a task",
    "running": "in a task",
    "replying": "while it sends a result",
    "retiring": "as it retires",
    "shutting down": "during the shutdown",
}
_MOST_NAMED = 3


def harm_of(plan: Plan, invariant: Invariant, breach: Breach) -> str:
    harm = _HARMS_BY_KIND.get(breach.kind, _HARMS[invariant])
    harm += breach.kind.removeprefix("leak of") if invariant == "no-leaks" else ""
    return harm.replace("The pool", "The program") if plan.program else harm


def title_of(plan: Plan, invariant: Invariant, breach: Breach) -> str:
    harm = harm_of(plan, invariant, breach)
    events = list(dict.fromkeys(_events(plan)))[:_MOST_NAMED]
    told = {*features.harms(plan), *plan.operations, *["initializer"] * plan.dooms_newborns}
    uses = sorted(features.causes(plan) - told)
    # To name only some of them would blame the wrong ones.
    uses = uses if len(uses) <= _MOST_NAMED else [f"{len(uses)} calls and options"]
    if operations := [WORDS[name] for name in plan.operations[:_MOST_NAMED]]:
        harm = f"{harm.replace('The pool', 'The service')} after {' and '.join(operations)}"
    return harm + (f" when {' and '.join(events)}" if events else "") + (f", with {', '.join(uses)}" if uses else "")


def _events(plan: Plan) -> Iterator[str]:
    if plan.dooms_newborns:
        yield "workers die as they start"
        return
    kinds = set().union(*(batch.kinds for batch in plan.batches))
    yield from ["a task kills its worker"] if kinds & CRASHES else []
    for trouble, _, part in (kind.partition("-") for kind in sorted(kinds & POISONS)):
        yield f"a task's {part} cannot be {'pickled' if trouble == 'unpicklable' else 'unpickled'}"
    # A hold that comes with another fault only keeps the window open for it.
    yield from map(_event, [fault for fault in plan.faults if features.of_fault(fault) - features.AIDS] or plan.faults)


def _event(fault: Fault) -> str:
    who = "the owner" if fault.victim == "owner" else f"a {fault.victim}"
    if isinstance(fault.action, Fail) and fault.point:
        return f"{who} is refused a {fault.point.syscall}"
    if not fault.signals:
        return f"{who} is slow at one point"
    if not fault.lethal:
        return f"{who} gets signals"
    if "interrupt" in features.of_fault(fault):
        return "the owner is interrupted"
    if fault.victim == "worker":
        return f"{who} dies {_WORKER_PHASES[fault.phase]}"
    return f"{who} is killed at one point" if fault.point else f"{who} is killed"
