"""Features: the one set of names for what a plan has in it, be it a call, an option or a harm done to the pool."""

from forkcheck.model.faults import DOOMING, Fail, Fault, Hold
from forkcheck.model.plan import CRASHES, POISONS, Plan, Shutdown

AIDS = frozenset({"hold"})
"""A hold is no cause of its own: it widens a window that is there anyway."""

MANY_WORKERS = 8
"""More than a pool that sizes its queues by the cores expects on a small machine."""

ORDINARY = frozenset(
    {"return", "sleep", "burn", "block", "large-payload", "many-workers", "shutdown-wait", "no-shutdown", "exception"}
)
"""Too common to tell one failure from another."""


def of(plan: Plan) -> frozenset[str]:
    return frozenset(of_setup(plan).union(*(step.features for step in plan.steps), harms(plan)))


def exercisable(plan: Plan) -> set[str]:
    """What a run of it exercises, if all goes as planned."""
    return {fault.kind for fault in plan.faults}.union(of(plan), *(batch.kinds for batch in plan.batches))


def causes(plan: Plan) -> frozenset[str]:
    """The features that could be the cause of a failure."""
    return of(plan) - ORDINARY


def harms(plan: Plan) -> set[str]:
    """The features that are against the pool. All the ways in which a worker dies are one."""
    kinds = set().union(*(batch.kinds for batch in plan.batches))
    present = {"worker-death": bool(kinds & CRASHES), "stillbirth": plan.dooms_newborns}
    return {name for name in present if present[name]}.union(*map(of_fault, plan.faults), kinds & POISONS)


def of_setup(plan: Plan) -> set[str]:
    """The features that belong to no single step or fault."""
    shutdowns = [step for step in plan.steps if isinstance(step, Shutdown)]
    used = {
        "no-shutdown": not shutdowns and not plan.open_ended,
        "shutdown-wait": bool(shutdowns) and not shutdowns[0].uses,
        "shutdown-twice": len(shutdowns) > 1,
        "many-workers": plan.workers >= MANY_WORKERS and not plan.open_ended,
        "initializer": plan.initializer != "none",
    }
    return {name for name, present in used.items() if present} | {option(*item) for item in plan.options.items()}


def option(name: str, value: object) -> str:
    return f"{name}={value}"


def of_fault(fault: Fault) -> set[str]:
    match fault.action:
        case Hold():
            return {"hold"}
        case Fail() if fault.point:
            return {f"failed-{fault.point.syscall}"}
    if "SIGINT" in fault.signals and fault.victim == "owner":
        return {"interrupt"}
    return {f"{fault.victim}-{'death' if fault.lethal else 'signals'}", *DOOMING & {fault.kind}}
