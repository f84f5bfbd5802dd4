"""Descriptors, threads and shared memory do not grow from one whole life of a pool, or reload, to the next.

Early lives may fill caches and start trackers, so only growth with every life counts. A master has many reloads,
and may leak only in those that lose a race, so there three rises count, if they last.
"""

from collections import Counter
from itertools import groupby

from forkcheck.invariants.evidence import thread_lines
from forkcheck.invariants.facts import Facts, listing
from forkcheck.model.history import OWNER, Census
from forkcheck.model.plan import FEWEST_LIVES
from forkcheck.model.verdict import Breach, Verdict

_FEWEST_RISES = 3


def _lasting_rises(counts: list[int]) -> int:
    return len({min(counts[place:]) for place in range(len(counts))}) - 1


def check(facts: Facts) -> Verdict:
    taken = (census for census in facts.history.all(Census) if census.counts)
    censuses = max((list(row) for _, row in groupby(taken, lambda census: census.process)), key=len, default=[])
    is_owner = not censuses or censuses[0].process == OWNER
    if len(censuses) < (FEWEST_LIVES if is_owner else _FEWEST_RISES + 1):
        return Verdict.of(None, {})
    turn, cause = ("life", "each life of the pool, the owner") if is_owner else ("reload", "its reloads, the master")
    series = {what: [census.counts[what] for census in censuses] for what in censuses[0].counts}
    rises = len(censuses) - 1 if is_owner else _FEWEST_RISES
    growing = {what: counts for what, counts in series.items() if _lasting_rises(counts) >= rises}
    breach = None
    if growing:
        lines = [f"{what} after each {turn}: {', '.join(map(str, counts))}" for what, counts in growing.items()]
        if left := Counter(censuses[-1].descriptors) - Counter(censuses[-2].descriptors):
            lines.append(f"the last {turn} left open: {listing([f'{kind} ({count})' for kind, count in left.items()])}")
        threads = [stack for stack in censuses[-1].stacks if stack.process == OWNER and stack.thread]
        breach = Breach(
            f"leak of {' and '.join(growing)}",
            f"With {cause} is left with more {' and '.join(growing)}.",
            censuses[-1].at,
            (*lines, *(thread_lines(facts, threads) if "threads" in growing else ())),
            size=max(counts[-1] - counts[-2] for counts in growing.values()),
        )
    return Verdict.of(breach, {"pool lives" if is_owner else "reloads": len(censuses)})
