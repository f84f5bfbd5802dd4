"""After the faults the pool runs N tasks at once again, or refuses promptly if a death may break it."""

import math
from itertools import pairwise

from forkcheck.invariants.facts import Facts, Spell
from forkcheck.invariants.meetings import last_attempts, too_few
from forkcheck.model.history import Crashed, Ended, Fired, Parted, Recovery, Refused, Remark, Unready
from forkcheck.model.operations import EXIT, WORDS
from forkcheck.model.verdict import Breach, Verdict


def check(facts: Facts) -> Verdict:
    if facts.ending:
        return _check_ending(facts, facts.ending)
    meetings = [parted for parted, after_faults in last_attempts(facts) if after_faults]
    breach = next(filter(None, (_breach(facts, parted) for parted in meetings)), None)
    is_raced = any(batch.by == "background" for batch in facts.plan.batches)
    open_until = min(facts.harmed, facts.shutdown_began) if is_raced else facts.harmed
    unprovoked = next((event for event in facts.history.all(Refused) if event.at < open_until), None)
    if unprovoked:
        text = f"Though nothing has harmed it, the pool refuses task {unprovoked.task}: {unprovoked.error}."
        breach = Breach("refuses unharmed", text, unprovoked.at)
    if recovery := facts.history.first(Recovery):
        text = f"The service is left with {recovery.has} of its {recovery.had} workers."
        breach = Breach("too few at once", text, recovery.at, by_waiting=True, follows_hang=facts.stall is not None)
    breach = _master_exit(facts) or breach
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


def _master_exit(facts: Facts) -> Breach | None:
    """Its manager starts it again, but only its contract can say that it is meant to need one."""
    if facts.contract.master_exits or facts.plan.dooms_newborns or facts.helper_struck < math.inf:
        return None
    blows = [event.at for event in facts.history.events if isinstance(event, Fired | Crashed)]
    for (earlier, since, _), (operation, start, _) in pairwise([Spell("", 0), *facts.spells]):
        if operation == EXIT and start >= facts.harmed:
            cause = "a fault" if not earlier or any(since < at <= start for at in blows) else WORDS[earlier]
            ended = (node for node in facts.tree.with_role("helper") if node.died and node.died <= start)
            master = max(ended, key=lambda node: node.died or 0)
            text = f"After {cause}, the master {master.fate}, and had to be started again."
            return Breach(
                "stays broken", text, start, site=f"the master exits after {cause}", permit="master_exits = true"
            )
    return None


def _check_ending(facts: Facts, ending: Ended) -> Verdict:
    """For an owner that cannot be given tasks to meet."""
    recovery, unready, breach = facts.history.first(Recovery), facts.history.first(Unready), None
    permit = 'worker_death = "breaks-pool"'
    if ending.how == "gave up" and facts.blows and facts.contract.worker_death == "fails-task":
        breach = Breach("stays broken", f"The program {ending.text}.", ending.at, permit=permit)
    elif recovery and recovery.has < recovery.had:
        text = f"The program had {recovery.had} workers before the faults, and never more than {recovery.has} after."
        breach = Breach("too few at once", text, recovery.at, permit=permit)
    elif unready:
        breach = Breach(
            "stays broken", "After the faults, the readiness check no longer passes.", unready.at, permit=permit
        )
    return Verdict.of(breach, {"recoveries": int(recovery is not None or breach is not None)})
