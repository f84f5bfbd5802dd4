"""After the faults the pool runs N tasks at once again, or refuses promptly if a death may break it."""

import math

from forkcheck.invariants.facts import Facts
from forkcheck.invariants.meetings import last_attempts, too_few
from forkcheck.model.history import OWNER, Fired, Parted, Refused, Remark
from forkcheck.model.verdict import Breach, Verdict


def check(facts: Facts) -> Verdict:
    if facts.plan.program:
        return _check_program(facts)
    meetings = [parted for parted, after_faults in last_attempts(facts) if after_faults]
    breach = next(filter(None, (_breach(facts, parted) for parted in meetings)), None)
    unprovoked = next((event for event in facts.history.all(Refused) if event.at < facts.harmed), None)
    if unprovoked:
        text = f"Though nothing has harmed it, the pool refuses task {unprovoked.task}: {unprovoked.error}."
        breach = Breach("refuses unharmed", text, unprovoked.at)
    met = sum(parted.how == "met" for parted in meetings)
    return Verdict.of(breach, {"meetings after faults": met, "prompt refusals": 0 if breach else len(meetings) - met})


def _breach(facts: Facts, parted: Parted) -> Breach | None:
    if parted.how == "met":
        return None
    answers = [event.error for event in facts.history.all(Refused) if event.task >= parted.first]
    answers += [event.text for event in facts.history.all(Remark) if event.task >= parted.first]
    if parted.how != "spoiled" and not answers:
        return too_few(facts, parted, "after the faults")
    if facts.may_break and parted.at >= facts.harmed:
        return None
    text = f"After the faults, the pool fails or refuses new tasks: {answers[0] if answers else 'they are cancelled'}."
    return Breach("stays broken", text, parted.at, permit='worker_death = "breaks-pool"' if facts.blows else "")


def _check_program(facts: Facts) -> Verdict:
    """A program can be blamed for having fewer workers only if it was stopped with tasks waiting for one."""
    history, stop = facts.history, facts.shutdown_forced
    kills = [event.at for event in history.all(Fired) if facts.blows.keys() & set(event.victims)]
    owner = facts.tree.nodes.get(OWNER)
    gave_up = kills and owner and owner.status and owner.died and owner.died < min(stop, facts.owner_struck)
    if gave_up and owner and facts.contract.worker_death == "fails-task":
        text = f"After a worker was killed, the program {owner.fate}."
        breach = Breach("stays broken", text, owner.died or 0, permit='worker_death = "breaks-pool"')
        return Verdict.of(breach, {"recoveries": 1})
    started = set(history.started.task.items)
    if (
        not kills
        or stop == math.inf
        or stop - kills[-1] < facts.contract.zombie_grace * 1e9
        or facts.owner_struck < stop
    ):
        return Verdict.of(None, {})
    if not any(task not in started and at < stop - 1e9 for task, _, at in history.produced):
        return Verdict.of(None, {})
    workers = facts.tree.with_role("worker")

    def alive(at: float) -> int:
        return sum(node.born <= at and (node.died is None or node.died > at) for node in workers)

    before = min(alive(kills[0] - 1), facts.plan.workers)
    after = max(map(alive, [kills[-1], *(node.born for node in workers if kills[-1] < node.born < stop)]))
    text = f"The program had {before} workers before the faults and never more than {after} after, with tasks waiting."
    return Verdict.of(Breach("too few at once", text, int(stop)) if after < before else None, {"recoveries": 1})
