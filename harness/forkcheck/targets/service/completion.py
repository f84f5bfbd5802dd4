"""What shows of a service only at the end of its run."""

from forkcheck.driver.service.queues import TaskLost
from forkcheck.model.history import NOBODY, History, Outcome, Remark, Table
from forkcheck.model.tree import Tree
from forkcheck.targets.service.roles import role_in_service


def complete(history: History) -> None:
    history.roles = {number: node.role for number, node in Tree.of(history, role_in_service).nodes.items()}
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
