"""While the owner lives, each accepted task gets one outcome, and never runs twice in silence.

No pool can run a task exactly once when SIGKILL may land inside it. So a task may start again after its worker died,
within the contract's retries, and each death may cost the one task that was being received, run or replied to.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from forkcheck.invariants.dropped import dropped
from forkcheck.invariants.facts import Facts, listing, moment
from forkcheck.invariants.no_hang import asks_for_results, unanswered
from forkcheck.invariants.operations import costs_of_operations, spell_of, spells_during
from forkcheck.invariants.stories import Start, Story, irregular_stories
from forkcheck.invariants.unawaited import unawaited
from forkcheck.model.history import NOBODY, Called, Outcome, Request, Returned, Verified
from forkcheck.model.plan import Collect
from forkcheck.model.verdict import Breach, Verdict

_FAILURES = (Outcome.ERROR, Outcome.BROKEN, Outcome.CANCELLED)


def check(facts: Facts) -> Verdict:
    history = facts.history
    stories = irregular_stories(history)
    answered = len(history.outcomes) - history.outcomes.value.items.count(Outcome.ABANDONED)
    restarts = sum(len(story.starts[1:]) for story in stories)
    exercised = {"outcomes": answered, "restarts": restarts, "checks of the output": len(history.all(Verified))}
    return Verdict.of(next(_breaches(facts, stories), None), exercised)


def _breaches(facts: Facts, stories: list[Story]) -> Iterator[Breach]:
    unexcused = [each for each in stories if not (each.outcomes and _is_written_off(facts, each))]
    yield from costs_of_operations(facts, unexcused)
    unoperated = [story for story in unexcused if not spell_of(facts, story)]
    yield from dropped(facts, unoperated)
    for story in stories:
        yield from _restarts(facts, story)
        yield from _false_outcomes(facts, story)
    # A sample knows neither when a worker died, nor always which task it had.
    if not facts.history.sampled or facts.harmed == math.inf:
        yield from _costs(facts, [story for story in stories if not _is_down_to_operation(facts, story)])
    yield from _lost(facts)
    yield from unawaited(facts)
    if (verified := facts.history.first(Verified)) and verified.failure:
        summary, *said = verified.failure.splitlines()
        yield Breach("wrong output", f"The output is wrong: {summary}.", verified.at, tuple(said[-8:]))


def _is_written_off(facts: Facts, story: Story) -> bool:
    """A watched program's tasks are not ours to excuse."""
    return not facts.plan.open_ended and _is_excused(facts, story, *story.outcomes[0])


def _is_down_to_operation(facts: Facts, story: Story) -> bool:
    return bool(spell_of(facts, story) or (story.starts[1:] and _may_repeat(facts, story, story.starts[-1].at)))


def _may_repeat(facts: Facts, story: Story, at: int) -> bool:
    """A queue cannot know that a task has run if its acknowledgement is lost."""
    if facts.contract.delivery == "at-least-once":
        return facts.harmed < at
    return bool(facts.contract.retries and spells_during(facts, story, at))


def _restarts(facts: Facts, story: Story) -> Iterator[Breach]:
    """A task may start once each time that it is asked for, and again after its worker has died."""
    task, starts = facts.task_name(story.task), sorted(story.starts, key=lambda start: start.at)
    details = tuple(f"starts at {moment(start.at)} in {facts.name(start.process)}" for start in starts[:8])
    needless = [later for earlier, later in pairwise(starts) if not _was_cut_short(facts, story, earlier, later.at)]
    needless = [start for start in needless if not _may_repeat(facts, story, start.at)]
    if len(needless) >= (asked := max(story.asked, 1)):
        yield Breach("runs twice", f"Task {task} starts again, though no death cut it short.", needless[-1].at, details)
    retries = facts.contract.retries_under(facts.plan.options)
    if len(starts) > asked + retries and facts.contract.delivery == "once":
        text = f"Task {task} starts {len(starts)} times, and the contract allows {retries} retries."
        yield Breach("too many retries", text, starts[-1].at, details, permit=f"retries = {len(starts) - asked}")


def _was_cut_short(facts: Facts, story: Story, start: Start, by: int) -> bool:
    worker = facts.tree.holder(start.process)
    if not worker:
        # A sample may not know who started it, nor how a process ended.
        return facts.harmed < by or any(node.status for node in facts.tree.nodes.values())
    line = [worker, *(each for each in worker.ancestors if each.role == "worker")]
    dead = [node for node in line if node.died is not None and (node.died <= by or facts.history.sampled)]
    if any(node.status != 0 or node.number in facts.blows for node in dead):
        return True
    has_ended_it = (story.task, start.process) in facts.finishers
    return bool(dead) and (not has_ended_it or facts.helper_struck < by or facts.failed_calls > 0)


def _false_outcomes(facts: Facts, story: Story) -> Iterator[Breach]:
    task = story.task
    if len(story.outcomes) > 1:
        yield Breach("two outcomes", f"Task {task} gets {len(story.outcomes)} outcomes.", story.outcomes[1][1])
    # A start that a blow cut short does not count against a later cancellation.
    ran = [start for start in story.starts if start.process not in facts.blows and start.process != NOBODY]
    for outcome, at in story.outcomes:
        if outcome == Outcome.WRONG:
            yield Breach("wrong result", f"Task {task} gets {story.remark}.", at)
        elif outcome == Outcome.MISSING:
            yield Breach("lost", f"The map ends without a result for task {task}.", at)
        elif outcome <= Outcome.RAISED and not story.finished:
            yield Breach("wrong result", f"Task {task} gets a result, though it never ran to its end.", at)
        elif Request.GRANTED in story.requests and outcome not in (Outcome.CANCELLED, Outcome.ABANDONED):
            yield Breach("cancel ignored", f"cancel() of task {task} succeeds, but it has another outcome.", at)
        elif outcome == Outcome.CANCELLED and ran and _cancelled_while_queued(facts, story, at):
            text = f"Task {task} is reported as cancelled, but it ran in {facts.name(ran[0].process)}."
            yield Breach("cancelled task runs", text, max(at, ran[0].at))


def _cancelled_while_queued(facts: Facts, story: Story, at: int) -> bool:
    forced = Request.STOP in story.requests or at >= min(facts.shutdown_forced, facts.owner_struck, facts.helper_struck)
    return not forced and (Request.GRANTED in story.requests or at >= facts.shutdown_cancelled)


def _is_excused(facts: Facts, story: Story, outcome: Outcome, at: int) -> bool:
    """Whether the plan asked for this failure, or harmed the pool in a way that has no bound on its cost."""
    batch = story.batch
    if Request.STOP in story.requests or at >= min(facts.shutdown_forced, facts.owner_struck, facts.helper_struck):
        return True
    if facts.plan.dooms_newborns or (facts.may_break and at >= facts.harmed):
        return True
    if outcome == Outcome.CANCELLED:
        is_unanswered = story.requests[-1:] == [Request.ASKED]
        return Request.GRANTED in story.requests or is_unanswered or at >= facts.shutdown_cancelled
    if story.is_meant_to_fail:
        return True
    # A map may raise the error of any of its tasks in place of the next result.
    return bool(batch and batch.via != "submit" and at >= facts.harmed)


def _costs(facts: Facts, stories: list[Story]) -> Iterator[Breach]:
    cost: defaultdict[int, dict[tuple[int, ...], int]] = defaultdict(dict)
    unstarted: list[tuple[Story, int]] = []
    for story in stories:
        outcome, at = story.outcomes[0] if story.outcomes else (Outcome.ABANDONED, 0)
        failed = outcome in _FAILURES and not _is_excused(facts, story, outcome, at)
        for start in story.starts if failed else story.starts[: -max(story.asked, 1)]:
            cost[start.process][story.unit] = story.task
        if failed:
            yield from _needless_failure(facts, story, outcome, at)
            if not story.starts:
                unstarted.append((story, at))
    if facts.helper_struck <= facts.history.end or facts.may_break:
        return
    each = max(facts.contract.tasks_per_death, 1)
    for process, units in cost.items():
        if len(units) > each * max(facts.blows[process], 1):
            tasks = [facts.task_name(task) for task in sorted(units.values())]
            text = f"The death of {facts.name(process)} costs {len(tasks)} tasks: {listing(tasks)}."
            died = facts.tree.nodes[process].died if process in facts.tree.nodes else None
            yield Breach(
                "death costs too much", text, died or facts.history.end, permit=f"tasks_per_death = {len(tasks)}"
            )
    spare = facts.failed_calls + sum(
        max(each * blows - len(cost[process]), 0) for process, blows in facts.blows.items()
    )
    if len(unstarted) > spare:
        story, at = unstarted[spare]
        text = f"Tasks that never started fail, beyond the one that each fault may cost: {story.remark}."
        tasks_line = f"tasks: {listing([story.task for story, _ in unstarted])}"
        yield Breach("death costs too much", text, at, (tasks_line,), permit='worker_death = "breaks-pool"')


def _needless_failure(facts: Facts, story: Story, outcome: Outcome, at: int) -> Iterator[Breach]:
    task = story.task
    retries = facts.contract.retries_under(facts.plan.options)
    if outcome == Outcome.CANCELLED:
        yield Breach("cancelled unasked", f"Task {task} is cancelled, though nobody asked for that.", at)
    elif at < facts.harmed:
        yield Breach("fails unharmed", f"Though nothing has harmed the pool, task {task} fails: {story.remark}.", at)
    elif story.starts and story.starts[-1].process not in facts.blows:
        text = f"Task {task} fails, though no fault struck {facts.name(story.starts[-1].process)}: {story.remark}."
        yield Breach("death costs too much", text, at, permit='worker_death = "breaks-pool"')
    elif 0 < facts.deaths == facts.blows.total() <= retries and not facts.failed_calls:
        yield Breach("not retried", f"Task {task} fails with retries to spare: {story.remark}.", at)


def _lost(facts: Facts) -> Iterator[Breach]:
    """Tasks that the owner asked for in vain."""
    history, steps = facts.history, facts.plan.steps
    calls = history.all(Called)
    asked = [event.at for event in history.all(Returned) if isinstance(steps[event.step], Collect) and not event.error]
    if facts.stall and calls and asks_for_results(steps[calls[-1].step]):
        asked.append(facts.stall.at)
    if not asked or asked[-1] > min(facts.owner_struck, facts.shutdown_forced):
        return
    if len(history.produced) > len(history.outcomes) or facts.stall:
        later = {task for task, _, at in history.produced if at > asked[-1]}
        if lost := [task for task in unanswered(facts) if task not in later]:
            yield Breach(
                "lost", f"Task {lost[0]} never gets an outcome.", asked[-1], follows_hang=facts.stall is not None
            )
