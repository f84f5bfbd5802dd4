"""Tells a plan as numbered steps, in the words of someone who uses a pool."""

import shlex

from forkcheck.model import features
from forkcheck.model.faults import Actor, Fail, Fault, Hold, Signal, Stillbirth, Storm
from forkcheck.model.plan import (
    Cancel,
    Collect,
    Exit,
    Flow,
    Meet,
    Open,
    Pause,
    Plan,
    Reload,
    Resize,
    Settle,
    Shutdown,
    Submit,
    Task,
)
from forkcheck.model.program import Program
from forkcheck.model.summary import Finding, Rate
from forkcheck.model.units import size_text
from forkcheck.model.verdict import Invariant, Result

_DEEDS = {
    "sleep": "sleeps {ms} ms",
    "burn": "burns {ms} ms of CPU",
    "raise": "raises",
    "subprocess": "runs a subprocess for {ms} ms",
    "daemon": "leaves a daemon",
    "nested": "runs a pool of its own",
    "slow-pickle": "has values that take {ms} ms to pickle",
    "ignore-term": "ignores SIGTERM for {ms} ms",
    "sigkill": "kills its worker with SIGKILL",
    "sigsegv": "crashes with SIGSEGV",
    "abort": "calls abort()",
    "os-exit": "calls os._exit()",
    "sys-exit": "calls sys.exit()",
    "base-exception": "raises a BaseException",
    "block": "never returns",
    "stubborn": "ignores SIGTERM and never returns",
}
_INITIALIZERS = {"quick": "returns at once", "slow": "is slow", "raises": "raises", "dies": "calls os._exit()"}
_SHUTDOWNS = {
    "wait": "shut down and wait",
    "nowait": "shut down without waiting",
    "cancel": "shut down, cancel what is queued, and wait",
    "kill": "shut down by force",
}
_COLLECTS = {
    "result": "take the results",
    "result-timeout": "take the results, at first with a timeout",
    "wait": "wait() for the tasks",
    "as-completed": "take the results by as_completed()",
}
_CALL_NAMES = {"open": "the pool's start", "exit": "the interpreter's exit", "collect": "the wait for results"}
_SYSCALL_NAMES = {
    "thread": "start of a thread",
    "lock": "call on a shared lock",
    "setup": "set-up call (prctl, setsid, getppid)",
    "sigaction": "change of a signal handler",
}


def finding_of(plan: Plan, invariant: Invariant, result: Result) -> Finding:
    also = [name for name in result.breaches if name not in result.findings and invariant == "no-hang"]
    causes = sorted(features.causes(plan) - features.AIDS)
    breach = result.breaches[invariant]
    return Finding(
        invariant=invariant, also=also, breach=breach, causes=causes, steps=tell(plan, result.hung_at), replays=Rate()
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tell(plan: Plan, last: int | None = None) -> list[str]:
    """Up to the `last` step that the run got to."""
    lines = [f"install a handler for {' and '.join(plan.handlers)}"] if plan.handlers else []
    for position, step in enumerate(plan.steps[: None if last is None or plan.lives > 1 else last + 1]):
        if isinstance(step, Exit) and plan.lives > 1:
            lines.append(f"drop the pool, and do all this {plan.lives} times")
        lines.append(_step(plan, position))
        lines += [_fault(plan, fault) for fault in plan.faults if fault.anchor.step == position]
    return lines[:-1] if lines[-1] == "exit" else lines


def _program_step(program: Program, position: int) -> str:
    if position == 0:
        return f"run {shlex.join(program.arguments)}" + (", and follow its daemon" if program.daemon else "")
    return f"after {program.time:g} s, send it {program.stop_signal}" if program.time else "exit"


def _step(plan: Plan, position: int) -> str:
    if plan.program:
        return _program_step(plan.program, position)
    match step := plan.steps[position]:
        case Open():
            settings = [features.option(*item) for item in plan.options.items()]
            settings += [f"an initializer that {_INITIALIZERS[plan.initializer]}"] if plan.initializer != "none" else []
            return f"start {counted(plan.workers, 'worker')}" + (f" with {', '.join(settings)}" if settings else "")
        case Flow():
            return _flow(step)
        case Submit():
            return _batch(step)
        case Resize():
            return f"resize to {counted(step.workers, 'worker')}"
        case Reload():
            return "reload" + (f" {step.times} times, 1 ms apart" if step.times > 1 else "")
        case Pause():
            return f"pause for {step.duration_ms} ms"
        case Cancel():
            which = "the tasks" if step.stride == 1 else f"one task in {step.stride}"
            return f"{'stop' if step.running else 'cancel'} {which}, from the newest back"
        case Collect():
            return _COLLECTS[step.how]
        case Settle():
            return "let the pool come to rest"
        case Meet():
            size = plan.size_at(position)
            return f"run {size} tasks that wait for each other" if size > 1 else "run 1 more task"
        case Shutdown():
            return _SHUTDOWNS[step.mode]
        case Exit():
            careless = "" if any(isinstance(other, Shutdown) for other in plan.steps) else " with no shutdown"
            return ("exit" if step.how == "return" else "exit by an exception") + careless


def _batch(step: Submit) -> str:
    deeds = list(dict.fromkeys(_task(task) for task in step.tasks[: step.count]))
    if step.count == 1:
        what = f"1 task that {deeds[0]}"
    else:
        what = f"{step.count:,} tasks, " + (f"each of which {deeds[0]}" if len(deeds) == 1 else "which in turn: ")
        what += "" if len(deeds) == 1 else "; ".join(deeds)
    manner = {
        f"in chunks of {step.chunk}": step.chunk,
        f"from {step.threads} threads": step.threads > 1,
        f"{step.gap_ms} ms apart": step.gap_ms,
        f"with a {step.callback.replace('raises', 'raising')} callback": step.callback != "none",
        f"with a timeout of {step.timeout_ms} ms": step.timeout_ms is not None,
    }
    verb = "submit" if step.via == "submit" else f"{step.via.replace('-', '_')}() over"
    return ", ".join([f"{verb} {what}", *(text for text, present in manner.items() if present)])


def _flow(step: Flow) -> str:
    what = f"tasks, each of which {_task(step.tasks[0])}"
    if step.job:
        what = f"{step.job} over {step.inputs}, {counted(step.items, 'input')} to a task"
    pace = f"{step.rate:g} a second" if step.rate else f"{step.window or step.count} at a time"
    return f"submit {what}, {pace}" + (f", for {step.duration_ms:,} ms" if step.duration_ms else "")


def _task(task: Task) -> str:
    trouble, _, part = task.kind.partition("-")
    parts = [f"takes {size_text(task.argument_bytes)}"] if task.argument_bytes else []
    if trouble in ("unpicklable", "unloadable"):
        article = "a" if part == "result" else "an"
        how = f"pickled ({task.error})" if trouble == "unpicklable" else "unpickled"
        parts.append(f"has {article} {part} that cannot be {how}")
    elif task.kind != "return":
        parts.append(_DEEDS[task.kind].format(ms=task.duration_ms) + (" every time" if task.always else ""))
    if task.result_bytes:
        parts.append(f"returns {size_text(task.result_bytes)}")
    return " and ".join(parts) or "returns at once"


def _ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _actor(actor: Actor) -> str:
    process = "the owner" if actor.role == "owner" else f"{actor.role} {actor.process}"
    return f"thread {actor.thread} of {process}" if actor.thread else process


def _fault(plan: Plan, fault: Fault) -> str:
    point = fault.point
    here = _actor(point.actor) if point and point.actor else f"the {fault.site}"
    several = "every worker" if fault.count >= plan.workers > 1 else counted(fault.count, "worker")
    whom = {
        "here": here if fault.lethal is False or not point or not point.actor else here.rpartition(" of ")[2],
        "owner": "the owner",
        "group": "the owner's process group",
        "workers": several,
        "idle-workers": several.replace("worker", "idle worker"),
    }[fault.target]
    moment = _anchor(plan, fault)
    if point:
        call = f"{_ordinal(point.nth)} {_SYSCALL_NAMES.get(point.syscall, point.syscall)}"
        side = "part-way through" if point.side == "during" else point.side
        moment += f", {side} its {call}" if whom == here else f", {side} the {call} of {here}"
    match fault.action:
        case Signal(signal=name):
            return f"{name} {whom} {moment}"
        case Storm(signals=names, rate=rate, duration_ms=duration_ms):
            return f"storm {whom} with {', '.join(names)}, {rate:,} a second for {duration_ms} ms, {moment}"
        case Hold(duration_ms=duration_ms):
            return f"hold {whom} for {duration_ms} ms {moment}"
        case Fail(error=error):
            return f"give {error} to {whom} {moment}".replace(", before its ", ", at its ")
        case Stillbirth():
            return f"SIGKILL the workers {moment}, and each new one at its birth"


def _anchor(plan: Plan, fault: Fault) -> str:
    anchor = fault.anchor
    when = f"{fault.delay_ms} ms after" if fault.delay_ms else "after" if fault.point else "as"
    name = type(plan.steps[anchor.step]).__name__.lower()
    call = _CALL_NAMES.get(name, f"the {name}")
    task = "the task" if plan.task_count == 1 else f"task {plan.first_tasks[anchor.step] + anchor.index}"
    if plan.program and anchor.event != "birth":
        task = f"the program's {_ordinal(anchor.index + 1)} task"
        moments = {"call": "it is told to stop", "return": "it is ready", "task-start": f"{task} starts"}
        return f"{when.replace('as', 'once')} {moments.get(anchor.event, f'{task} ends')}"
    return {
        "birth": "after its birth" if fault.target == "here" else "in a new process or thread",
        "call": f"{when} {call} begins",
        "return": f"{when} {call} ends",
        "task-start": f"{when} {task} starts",
        "task-end": f"{when} {task} ends",
    }[anchor.event]
