"""No descendant outlives the owner past the grace time, however the owner ended."""

from forkcheck.invariants.evidence import thread_lines
from forkcheck.invariants.facts import Facts, listing, moment
from forkcheck.model.history import OWNER, Orphans
from forkcheck.model.verdict import Breach, Verdict


def check(facts: Facts) -> Verdict:
    nodes = facts.tree.nodes
    owner = nodes.get(OWNER)
    if owner is None or owner.died is None or len(nodes) == 1:
        return Verdict.of(None, {})
    outliving = sum(node.died is None or node.died > owner.died for node in nodes.values())
    breach = None
    if orphans := facts.history.first(Orphans):
        left, grace = [nodes[number] for number in orphans.processes], facts.contract.orphan_grace
        subject = "1 process" if len(left) == 1 else f"{len(left)} processes"
        how_long = "for good: every thread waits with no timeout" if orphans.forever else f"by more than {grace:g} s"
        breach = Breach(
            "orphans of tasks"
            if all(node.role == "subprocess" for node in left) and not facts.history.sampled
            else "orphans",
            f"The owner {owner.fate} at {moment(owner.died)}, and is outlived by {subject} {how_long}.",
            orphans.at,
            (f"left: {listing([node.name for node in left])}", *thread_lines(facts, orphans.stacks)),
            process=left[0].number,
        )
    return Verdict.of(breach, {"owner exits": 1, "processes alive at an exit": outliving})
