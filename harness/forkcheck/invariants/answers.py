"""What each event of a run cost a service: tasks lost, repeated and delayed, requests that failed, and time."""

import math
from bisect import bisect_right
from itertools import pairwise

from forkcheck.invariants.facts import Facts
from forkcheck.invariants.stories import irregular_stories
from forkcheck.model.answers import Answer, joint_answers, options_text
from forkcheck.model.faults import Fault
from forkcheck.model.history import Asked, Called, Crashed, Delayed, Fired, Meeting, Operated, Outcome, Parted, Recovery
from forkcheck.model.operations import EXIT, WORDS
from forkcheck.model.plan import POISONS, Plan, Submit

_KILLS = {
    "kill-busy": "a kill of a busy worker",
    "kill-idle": "a kill of an idle worker",
    "kill-several": "a kill of several workers",
    "kill-all": "a kill of all workers",
}
_LOGGING, _STUCK = "a kill of a worker in a write", "a task that outlasts its time limit"


def answers_of(facts: Facts) -> list[Answer]:
    """A round ends with a meeting. Only one with a single event says what that event costs."""
    history = facts.history
    if not history.first(Asked):
        return []
    rounds = _rounds(facts)
    ends = [end for end, _ in rounds]
    for story in (each for each in irregular_stories(history) if each.kind not in POISONS):
        outcome, at = story.outcomes[0] if story.outcomes else (Outcome.ABANDONED, history.end)
        place = bisect_right(ends, at)
        if place < len(rounds) and (answer := rounds[place][1]):
            answer.lost += outcome == Outcome.DROPPED
            answer.failed += outcome in (Outcome.ERROR, Outcome.BROKEN)
            answer.repeated += len(story.starts) > 1
    answered = {task for task, outcome, _ in history.outcomes if outcome <= Outcome.RAISED}
    for delayed in history.all(Delayed):
        place = bisect_right(ends, delayed.at)
        if delayed.task in answered and place < len(rounds) and (answer := rounds[place][1]):
            answer.delayed, answer.wait = answer.delayed + 1, delayed.wait
    return joint_answers(answer for _, answer in rounds if answer)


def _rounds(facts: Facts) -> list[tuple[float, Answer | None]]:
    """Each with the time of its end."""
    plan, rounds = facts.plan, list[tuple[float, Answer | None]]()
    options = options_text(plan.options)
    events: dict[object, tuple[str, int]] = {}
    is_short = has_exited = False
    # As for `recovers`, it is the last attempt at a meeting that counts.
    marks = (event for event in facts.history.events if isinstance(event, Called | Meeting | Parted))
    retried = {mark.at for mark, after in pairwise(marks) if isinstance(mark, Parted) and isinstance(after, Meeting)}
    for event in facts.history.events:
        match event:
            case Fired() if (fault := plan.faults[event.fault]).lethal:
                events.setdefault(event.fault, (_name_of(plan, fault), event.at))
            case Called() if isinstance(step := plan.steps[event.step], Submit) and step.timeout_ms is not None:
                events[_STUCK] = (_STUCK, event.at)
            case Crashed():
                always = any(task.always for batch in plan.batches for task in batch.tasks)
                name = "a task that always kills its worker" if always else "a task that kills its worker"
                events.setdefault(name, (name, event.at))
            case Operated() if event.what == EXIT:
                has_exited = True
            case Operated():
                events[event.at, event.what] = (WORDS[event.what], event.at)
            case Recovery():
                is_short = True
            case Parted(how="met" | "stuck" | "waited") if event.at not in retried:
                if answer := _answer(facts, events, options, event.how == "met" and not is_short, event.at):
                    answer.exits = int(has_exited)
                rounds.append((event.at, answer))
                events, is_short, has_exited = {}, False, False
    if facts.stall:
        rounds.append((math.inf, _answer(facts, events, options, False, facts.stall.at)))
    return rounds


def _name_of(plan: Plan, fault: Fault) -> str:
    step = plan.steps[fault.anchor.step]
    return _LOGGING if isinstance(step, Submit) and step.kinds == {"log"} else _KILLS.get(fault.kind, "")


def _answer(
    facts: Facts, events: dict[object, tuple[str, int]], options: str, has_recovered: bool, end: int
) -> Answer | None:
    name, at = next(iter(events.values()), ("", 0))
    if len(events) != 1 or not name:
        return None
    if not has_recovered:
        return Answer(name, options, unrecovered=1)
    return Answer(name, options, recovery_seconds=round((_back_at(facts, at, end) - at) / 1e9, 3))


def _back_at(facts: Facts, start: int, end: int) -> int:
    """When a task began after the last new master or worker was there. One forked for the meeting does not count."""
    first = max(meeting.first for meeting in facts.history.all(Meeting) if meeting.at <= end)
    nodes = (node for node in facts.tree.nodes.values() if node.role != "subprocess" and (node.died or end) >= end)
    staffed = max((node.born for node in nodes if start < node.born < facts.sent.get(first, end)), default=start)
    return min((at for _, _, at in facts.history.started if at > staffed), default=end)
