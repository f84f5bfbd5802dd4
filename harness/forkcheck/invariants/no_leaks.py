"""Descriptors, threads and shared memory do not grow from one whole life of a pool, or reload, to the next.

Early lives may fill caches and start trackers, so only growth with every life counts.
"""

from collections import Counter
from itertools import groupby, pairwise

from forkcheck.invariants.evidence import thread_lines
from forkcheck.invariants.facts import Facts, listing
from forkcheck.model.history import OWNER, Census
from forkcheck.model.plan import FEWEST_LIVES
from forkcheck.model.verdict import Breach, Verdict


def check(facts: Facts) -> Verdict:
    taken = (census for census in facts.history.all(Census) if census.counts)
    censuses = max((list(row) for _, row in groupby(taken, lambda census: census.process)), key=len, default=[])
    if len(censuses) < FEWEST_LIVES:
        return Verdict.of(None, {})
    is_owner = censuses[0].process == OWNER
    turn, cause = ("life", "life of the pool, the owner") if is_owner else ("reload", "reload, the master")
    series = {what: [census.counts[what] for census in censuses] for what in censuses[0].counts}
    growing = {what: counts for what, counts in series.items() if all(old < new for old, new in pairwise(counts))}
    breach = None
    if growing:
        lines = [f"{what} after each {turn}: {', '.join(map(str, counts))}" for what, counts in growing.items()]
        if left := Counter(censuses[-1].descriptors) - Counter(censuses[-2].descriptors):
            lines.append(f"the last {turn} left open: {listing([f'{kind} ({count})' for kind, count in left.items()])}")
        threads = [stack for stack in censuses[-1].stacks if stack.process == OWNER and stack.thread]
        breach = Breach(
            f"leak of {' and '.join(growing)}",
            f"With each {cause} is left with more {' and '.join(growing)}.",
            censuses[-1].at,
            (*lines, *(thread_lines(facts, threads) if "threads" in growing else ())),
            size=max(counts[-1] - counts[-2] for counts in growing.values()),
        )
    return Verdict.of(breach, {"pool lives" if is_owner else "reloads": len(censuses)})
