"""Whether a watched program got back to its number of workers after forkcheck had killed some."""

from forkcheck.model.crowds import changes
from forkcheck.model.history import Fired, Recovery
from forkcheck.model.tree import Tree

_WAITING_NS = 1_000_000_000


def recovery_of(tree: Tree, stop: int) -> Recovery | None:
    """None if the program owes none by the time of the stop."""
    history, workers = tree.history, tree.with_role("worker")
    numbers = {node.number for node in workers}
    blows = (fired for fired in history.all(Fired) if history.plan.faults[fired.fault].lethal and fired.at < stop)
    kills = [fired.at for fired in blows if not numbers.isdisjoint(fired.victims)]
    if not kills or history.contract.worker_death == "breaks-pool":
        return None
    begun = {*history.started.task.items, *history.outcomes.task.items}
    waiting = sum(task not in begun and at < stop - _WAITING_NS for task, _, at in history.produced)
    # Workers that leave when their work is done come back only for more work.
    come_and_go = any(node.status == 0 and (node.died or stop) < stop for node in workers)
    # Each kill may have cost a task that was not yet reported as started.
    if waiting <= len(kills) * history.plan.workers and (history.contract.worker_death == "either" or come_and_go):
        return None
    alive = had = has = 0
    for at, _, is_birth in changes(workers):
        if at >= stop:
            break
        alive += 1 if is_birth else -1
        if at < kills[0]:
            had = alive
        has = alive if at <= kills[-1] else max(has, alive)
    return Recovery(stop, min(had, history.plan.workers), has)
