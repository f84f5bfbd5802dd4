"""Names for what a plan uses, for counts of what was exercised and for telling causes apart."""

from forkcheck.model.faults import Fail, Fault, Hold, Stillbirth
from forkcheck.model.plan import (
    CRASHES,
    POISONS,
    Cancel,
    Collect,
    Exit,
    Plan,
    Reload,
    Resize,
    Shutdown,
    Step,
    Submit,
    Task,
)

AIDS = frozenset({"hold"})
"""A hold is no cause of its own: it widens a window that is there anyway."""

_PIPE_BYTES = 65536


def of_step(step: Step) -> set[str]:
    """The step's uses, under the names that scenarios and adapters give them."""
    match step:
        case Submit():
            used = {
                step.via: step.via != "submit",
                "chunks": step.chunk is not None,
                "threads": step.threads > 1,
                "callback": step.callback != "none",
                "raising-callback": step.callback == "raises",
                "task-timeout": step.timeout_ms is not None,
                "kill-stubborn": "stubborn" in step.kinds,
                "large-payload": any(max(task.argument_bytes, task.result_bytes) > _PIPE_BYTES for task in step.tasks),
            }
            used |= {task.error: task.error != Task().error for task in step.tasks[: step.count]}
            return {name for name, present in used.items() if present} | step.kinds - CRASHES - {"stubborn"}
        case Resize() | Reload():
            return {type(step).__name__.lower()}
        case Cancel():
            return {"stop" if step.running else "cancel"}
        case Collect() if step.how != "result":
            return {step.how}
        case Shutdown() if step.mode != "wait":
            return {f"shutdown-{step.mode}"}
        case Exit(how="exception"):
            return {"exception"}
    return set()


def of_setup(plan: Plan) -> set[str]:
    """The uses that belong to no single step."""
    shutdowns = sum(isinstance(step, Shutdown) for step in plan.steps)
    used = {
        "no-shutdown": not shutdowns and not plan.program,
        "shutdown-twice": shutdowns > 1,
        "initializer": plan.initializer != "none",
    }
    return {name for name, present in used.items() if present} | {option(*item) for item in plan.options.items()}


def option(name: str, value: object) -> str:
    return f"{name}={value}"


def harms(plan: Plan) -> set[str]:
    """What a plan does against the pool. All the ways in which a worker dies are one."""
    kinds = set().union(*(batch.kinds for batch in plan.batches))
    present = {"worker-death": bool(kinds & CRASHES), "stillbirth": plan.dooms_newborns}
    return {name for name in present if present[name]} | set(map(harm, plan.faults)) | kinds & POISONS


def causes(plan: Plan) -> frozenset[str]:
    """What in a plan could be the cause of a failure."""
    used = of_setup(plan).union(*map(of_step, plan.steps), harms(plan))
    return frozenset(used - {"return", "sleep", "burn", "block", "large-payload", "no-shutdown", "exception"})


def harm(fault: Fault) -> str:
    match fault.action:
        case Hold():
            return "hold"
        case Fail() if fault.point:
            return f"failed-{fault.point.syscall}"
        case Stillbirth():
            return "worker-death"
    if "SIGINT" in fault.signals and fault.victim == "owner":
        return "interrupt"
    return f"{fault.victim}-{'death' if fault.lethal else 'signals'}"
