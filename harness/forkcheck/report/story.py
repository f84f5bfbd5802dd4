"""Tells a plan as numbered steps, in the words of someone who uses a pool."""

from collections.abc import Collection, Mapping

from forkcheck.faults import effect_of
from forkcheck.model.faults import Actor, Fault, Place, Point
from forkcheck.model.frames import Frame
from forkcheck.model.plan import Exit, Plan
from forkcheck.model.units import counted

_CALL_NAMES = {"open": "the pool's start", "exit": "the interpreter's exit", "collect": "the wait for results"}
_SYSCALL_NAMES = {
    "thread": "start of a thread",
    "lock": "call on a shared lock",
    "setup": "set-up call (prctl, setsid, getppid)",
    "sigaction": "change of a signal handler",
}


def tell(
    plan: Plan, last: int | None = None, landings: Mapping[int, Frame] = {}, only: Collection[int] | None = None
) -> list[str]:
    """Up to the `last` step that the run got to. `landings` are where its faults fired.

    A program's faults are drawn for any length of run, so its story has `only` those that came in time.
    """
    lines = [f"install a handler for {' and '.join(plan.handlers)}"] if plan.handlers else []
    for position, step in enumerate(plan.steps[: None if last is None or plan.lives > 1 else last + 1]):
        if isinstance(step, Exit) and plan.lives > 1:
            lines.append(f"drop the pool, and do all this {plan.lives} times")
        lines.append(plan.describe(position))
        lines += [
            _fault(plan, fault, landings.get(index))
            for index, fault in enumerate(plan.faults)
            if fault.anchor.step == position and (only is None or index in only)
        ]
    return lines[:-1] if lines[-1] == "exit" else lines


def _ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _actor(point: Point, actor: Actor) -> str:
    if point.place:
        process = "the owner" if actor.role == "owner" else f"a {actor.role}"
        return f"a background thread of {process}" if actor.thread else process
    process = "the owner" if actor.role == "owner" else f"{actor.role} {actor.process}"
    return f"thread {actor.thread} of {process}" if actor.thread else process


def _fault(plan: Plan, fault: Fault, landing: Frame | None) -> str:
    point = fault.point
    here = _actor(point, point.actor) if point and point.actor else f"the {fault.site}"
    several = "every worker" if fault.count >= plan.workers > 1 else counted(fault.count, "worker")
    whom = {
        "here": here if fault.lethal is False or not point or not point.actor else here.rpartition(" of ")[2],
        "owner": "the owner",
        "group": "the owner's process group",
        "workers": several,
        "busy-workers": several.replace("worker", "busy worker"),
        "idle-workers": several.replace("worker", "idle worker"),
    }[fault.target]
    moment = _anchor(plan, fault)
    if point and point.place:
        return effect_of(fault).describe(whom, _at_place(point, point.place, "it" if whom == here else here, landing))
    if point and point.syscall:
        call = _SYSCALL_NAMES.get(point.syscall, point.syscall)
        call = call if landing and point.nth == 1 else f"{_ordinal(point.nth)} {call}"
        side = "part-way through" if point.side == "during" else point.side
        moment += f", {side} its {call}" if whom == here else f", {side} the {call} of {here}"
    moment += f"{' at' if point else ', at'} {landing.text}" if landing else ""
    return effect_of(fault).describe(whom, moment)


def _at_place(point: Point, place: Place, who: str, landing: Frame | None) -> str:
    side, _, callee = place.event.partition(" ")
    event = {
        "start": f"as {who} enters {place.function}()",
        "loop": f"as {who} goes round a loop",
        "before": f"as {who} calls {callee}()",
        "after": f"once {who} has called {callee}()",
    }[side]
    turn = f" for the {_ordinal(point.nth)} time" if point.nth > 1 else ""
    return f"{event}{turn}, at {landing.text if landing else f'`{place.line}` in {place.module}'}"


def _anchor(plan: Plan, fault: Fault) -> str:
    anchor = fault.anchor
    when = f"{fault.delay_ms} ms after" if fault.delay_ms else "after" if fault.point else "as"
    name = plan.steps[anchor.step].name
    call = _CALL_NAMES.get(name, f"the {name}")
    task = "the task" if plan.task_count == 1 else f"task {plan.first_tasks[anchor.step] + anchor.index}"
    if plan.open_ended and anchor.event != "birth":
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
