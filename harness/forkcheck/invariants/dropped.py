"""Tasks that never ended, in a target that has no futures to report a loss through.

Only a death that forkcheck caused excuses one: a kill, for `tasks_per_death` tasks, or the end of the whole program.
"""

from collections.abc import Iterator

from forkcheck.invariants.facts import Facts, listing
from forkcheck.invariants.stories import Story
from forkcheck.model.account import MOST_IDS
from forkcheck.model.history import Outcome
from forkcheck.model.node import Node
from forkcheck.model.units import counted
from forkcheck.model.verdict import Breach


def dropped(facts: Facts, stories: list[Story]) -> Iterator[Breach]:
    each = facts.contract.loses_per_death
    if each and (facts.failed_calls or facts.helper_struck <= facts.history.end):
        return
    room = {process: each * blows for process, blows in facts.blows.items()}
    lost: list[int] = []
    unplaced: list[int] = []
    cut_off = 0
    for story in (story for story in stories if story.outcomes and story.outcomes[0][0] == Outcome.DROPPED):
        holder = facts.tree.holder(story.starts[-1].process) if story.starts else None
        if not holder:
            unplaced.append(story.task)
        elif struck := next((node.number for node in _kin(holder) if room.get(node.number)), None):
            room[struck] -= 1
        elif not (each and _was_cut_off(facts, holder)):
            lost.append(story.task)
            cut_off += _was_cut_off(facts, holder)
    if len(unplaced) > sum(room.values()):
        lost += unplaced
    if lost:
        total = len(facts.history.names or facts.sent)
        why = f", {cut_off} of them cut off by the program's end" if cut_off else ""
        yield Breach(
            "lost",
            f"The {'program' if facts.ending else 'service'} loses {len(lost):,} of its {counted(total, 'task')}{why}.",
            facts.ending.at if facts.ending else facts.history.end,
            (f"lost: {listing([facts.task_name(task) for task in sorted(lost)], MOST_IDS)}",),
        )


def _kin(holder: Node) -> list[Node]:
    """The processes whose death could cost the task."""
    return [holder, *holder.ancestors, *holder.children]


def _was_cut_off(facts: Facts, holder: Node) -> bool:
    ending = facts.ending
    if not ending or ending.how == "by itself":
        return False
    since = facts.harmed if ending.how == "gave up" else ending.at
    return holder.died is None or holder.died >= since
