"""After the faults the pool runs N tasks at once again, or refuses promptly if a death may break it."""

from forkcheck.invariants.facts import Facts
from forkcheck.invariants.meetings import last_attempts, too_few
from forkcheck.model.history import Ended, Parted, Recovery, Refused, Remark, Unready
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
