"""The places that a surveyed run passed, as fault points."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from forkcheck.faults.interface import FaultPoint
from forkcheck.model.faults import Actor, Anchor, Phase, Place, Point
from forkcheck.model.history import OWNER, Called, History, Passed
from forkcheck.model.plan import Exit, Plan, Settle, Shutdown, Submit
from forkcheck.model.tree import Tree

_MOST_PASSES = 2
"""Of one place from one anchor."""


def places_in(history: History) -> Iterator[FaultPoint]:
    """The owner's main thread counts from the call that it is in. The others, from when the pool was last at rest."""
    plan, tree, passes = history.plan, Tree.of(history), history.all(Passed)
    if plan.lives > 1 or not passes:
        return
    calls, workers = [call.at for call in history.all(Called)], tree.with_role("worker")
    first_task = min(history.started.at.items, default=history.end)
    steps = [max(bisect_right(calls, passed.at) - 1, 0) for passed in passes]
    phases = _phases(history, passes, steps, first_task)
    # A helper looks like a worker until it forks, and must not be struck as one.
    helpers = {passed.place for passed in passes if tree.nodes[passed.process].role == "helper"}
    counts: Counter[Hashable] = Counter()
    for passed, step in zip(passes, steps, strict=True):
        place, role = passed.place, tree.nodes[passed.process].role
        is_caller = passed.process == OWNER and not passed.thread
        first, last = (step, step) if is_caller else _stretch(plan, step)
        actor = Actor(role, passed.process, passed.thread)
        counts[key := (place, role, bool(passed.thread), first)] += 1
        if counts[key] > _MOST_PASSES or role == "subprocess" or (role == "worker" and place in helpers):
            continue
        precedes_call = not is_caller and plan.steps[last] == Settle() and isinstance(plan.steps[last - 1], Submit)
        rivals = _stretch(plan, last + 1) if precedes_call and role == "owner" else None
        names = _calls(plan, step, step) if is_caller else _calls(plan, *rivals) if rivals else ()
        path = (precedes_call, names, is_caller and counts[key])
        is_exposed = passed.at > first_task and any(
            each.born < passed.at < (each.died or history.end) for each in workers
        )
        point = Point("before", nth=counts[key], actor=actor, place=place)
        anchor, exposed = Anchor("call", first), plan.workers * is_exposed
        yield FaultPoint(role, phases[place, passed.process], anchor, point, exposed, place, path, precedes_call, names)


def _stretch(plan: Plan, step: int) -> tuple[int, int]:
    """The first and the last of the steps around this one between which the pool does not settle."""
    ends = [position for position, each in enumerate(plan.steps) if isinstance(each, Settle | Exit)]
    return max((end + 1 for end in ends if end < step), default=0), min(end for end in ends if end >= step)


def _calls(plan: Plan, first: int, last: int) -> tuple[tuple[str, ...], ...]:
    return tuple((step.name, *sorted(step.features)) for step in plan.steps[first : last + 1])


def _phases(
    history: History, passes: list[Passed], steps: list[int], first_task: int
) -> dict[tuple[Place, int], Phase]:
    """By place and process. A worker receives in the code that it runs both before and after its first task."""
    firsts = {process: at for _, process, at in reversed([*history.started])}
    seen: defaultdict[tuple[Place, int], list[Phase]] = defaultdict(list)
    for passed, step in zip(passes, steps, strict=True):
        is_ending = isinstance(history.plan.steps[step], Shutdown | Exit)
        at_work: Phase = "replying" if passed.process in firsts else "running"
        is_early = passed.at < firsts.get(passed.process, first_task)
        seen[passed.place, passed.process].append("starting" if is_early else "shutting down" if is_ending else at_work)
    return {
        key: "receiving" if key[1] in firsts and phases[0] == "starting" != phases[-1] else phases[0]
        for key, phases in seen.items()
    }
