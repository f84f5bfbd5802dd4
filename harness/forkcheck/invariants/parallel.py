"""N tasks that wait for each other, given to an idle pool, all meet."""

from forkcheck.invariants.facts import Facts
from forkcheck.invariants.meetings import last_attempts, too_few
from forkcheck.model.verdict import Verdict


def check(facts: Facts) -> Verdict:
    meetings = [parted for parted, after_faults in last_attempts(facts) if not after_faults and parted.how != "spoiled"]
    breach = next((too_few(facts, parted, "in an idle pool") for parted in meetings if parted.how != "met"), None)
    # One task alone always meets.
    return Verdict.of(breach, {"meetings": sum(parted.count > 1 for parted in meetings)})
