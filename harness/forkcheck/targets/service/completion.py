"""What shows of a service only at the end of its run."""

from forkcheck.driver.service.queues import TaskLost
from forkcheck.model.history import NOBODY, OWNER, History, Named, Outcome, Parted, Remark, Stall, Table
from forkcheck.model.operations import BROKER
from forkcheck.model.tree import Tree
from forkcheck.targets.service.roles import role_in_service


def complete(history: History) -> None:
    history.roles = {number: node.role for number, node in Tree.of(history, role_in_service).nodes.items()}
    ours = {OWNER, *(named.process for named in history.all(Named) if named.role == BROKER)}
    for event in history.events:
        # What the client and the broker wait for says nothing of the service.
        if isinstance(event, Stall | Parted):
            event.stacks = [stack for stack in event.stacks if stack.process not in ours]
    if not history.sampled:
        # The backend may take up a request from a worker that has died meanwhile.
        started, history.started = history.started, Table()
        for task, process, at in started:
            if process != NOBODY:
                history.started.add(task, process, at)
    lost = {remark.task: remark.at for remark in history.all(Remark) if remark.text.startswith(TaskLost.__name__)}
    late = {task for task, _, at in history.started if at > lost.get(task, at)}
    for place, task in enumerate(history.outcomes.task.items):
        if task in lost:
            history.outcomes.value.items[place] = Outcome.ABANDONED if task in late else Outcome.DROPPED
