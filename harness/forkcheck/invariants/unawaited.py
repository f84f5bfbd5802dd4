"""A part of `exactly-once`: a waiting shutdown returns only once the tasks that were submitted before it are over."""

from collections.abc import Iterator

from forkcheck.invariants.facts import Facts, moment
from forkcheck.model.history import Request, Returned
from forkcheck.model.plan import Shutdown, Submit
from forkcheck.model.verdict import Breach


def unawaited(facts: Facts) -> Iterator[Breach]:
    """A pool may have given up on a task that was stopped or had a time limit, and on any after a harm."""
    history, plan = facts.history, facts.plan
    returns = (event for event in history.all(Returned) if not event.error)
    ends = (event.at for event in returns if isinstance(step := plan.steps[event.step], Shutdown) and step.waits)
    end = next(ends, None)
    if end is None or plan.open_ended or end >= min(facts.harmed, facts.shutdown_forced):
        return
    if max(history.done.at.items, default=end) <= end:
        return
    stopped = {task for task, request, _ in history.cancels if request == Request.STOP}
    for task, process, at in history.done:
        if at > end and facts.sent.get(task, end) < facts.shutdown_began and task not in stopped:
            place = plan.locate(task)
            batch = plan.steps[place[0]] if place else None
            if isinstance(batch, Submit) and batch.via == "submit" and batch.timeout_ms is None:
                text = f"The waiting shutdown returns at {moment(end)}, before task {task} is over."
                yield Breach("not awaited", text, end, (f"it ends at {moment(at)} in {facts.name(process)}",))
