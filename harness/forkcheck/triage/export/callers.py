"""Who makes each call of a script. It follows `driver.owner`."""

from forkcheck.model.plan import Open, Plan, Shutdown
from forkcheck.triage.export.pools import Spelling
from forkcheck.triage.export.source import Lines, block, call


def handed_over(plan: Plan, position: int, lines: Lines, pool: Spelling) -> Lines:
    """The lines of a step, as made by its caller."""
    step, name = plan.steps[position], f"step_{position + 1}"
    if step.by in ("main", "atexit"):
        return lines
    # The imports and settings before the pool's start are needed by later steps too.
    setup, lines = (lines[:-1], lines[-1:]) if isinstance(step, Open) else ([], lines)
    waiting = f"lambda newest=list(futures.values())[-1:]: [outcome(each.{pool.of('result')}) for each in newest]"
    is_forced = isinstance(step, Shutdown) and step.mode == "kill"
    made = {
        "thread": f"in_background({name})()",
        "background": f"late_caller = in_background({name})",
        "callback": f"in_callback({name}, errands)",
        "handler": call(
            "in_handler", name, "lambda: None" if is_forced else waiting, anywhere=pool.is_reentrant or None
        ),
    }
    return [*setup, *block(f"def {name}()", ["global pool", *lines]), made[step.by]]


def awaited(plan: Plan, position: int) -> Lines:
    """After the step, if it is the last that a thread in the background runs beside."""
    step, following = plan.steps[position], plan.steps[position + 1 : position + 2]
    if step.by == "background":
        return [] if isinstance(following[0], Shutdown) else ["outcome(late_caller)"]
    return (
        ["outcome(late_caller)"] if isinstance(step, Shutdown) and plan.steps[position - 1].by == "background" else []
    )


def in_order(plan: Plan, steps: list[Lines], ending: Lines) -> Lines:
    """The lines of all steps but the exit, within the with block or the atexit hook that the plan may have."""
    hooked = next((at for at, step in enumerate(plan.steps) if step.by == "atexit"), len(steps))
    lines, later = ([line for step in part for line in step] for part in (steps[:hooked], steps[hooked:]))
    if hooked < len(steps):
        lines += [*block("def at_exit()", ["global pool", *later, *ending]), "atexit.register(at_exit)"]
    else:
        lines += ending
    if any(isinstance(step, Shutdown) and step.block for step in plan.steps):
        return block("with contextlib.ExitStack() as with_block", lines)
    return lines
