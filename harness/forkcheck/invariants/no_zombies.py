"""No dead child stays unreaped past the grace time, nor once a waiting shutdown has returned."""

import math

from forkcheck.invariants.facts import Facts, listing, moment
from forkcheck.model.history import OWNER, Reaped, Zombie
from forkcheck.model.verdict import Breach, Verdict


def check(facts: Facts) -> Verdict:
    zombies = [zombie for zombie in facts.history.all(Zombie) if not _is_left_by_struck_task(facts, zombie)]
    owner = facts.tree.nodes.get(OWNER)
    # Once the owner is dead, it is not the pool that reaps.
    until = math.inf if owner is None or owner.died is None else owner.died
    reaped = sum(event.at <= until and event.process != OWNER for event in facts.history.all(Reaped))
    return Verdict.of(_breach(facts, zombies) if zombies else None, {"dead children": reaped + len(zombies)})


def _is_left_by_struck_task(facts: Facts, zombie: Zombie) -> bool:
    """A fault's signal may raise in one of our tasks just as that has started a child, which no pool knows of."""
    node = facts.tree.nodes[zombie.process]
    if facts.plan.open_ended or node.role != "subprocess" or not node.parent:
        return False
    return node.parent.number == zombie.parent and facts.blows[zombie.parent] > 0


def _breach(facts: Facts, zombies: list[Zombie]) -> Breach:
    first, grace = zombies[0], facts.contract.zombie_grace
    node = facts.tree.nodes[first.process]
    lapse = {
        "grace": f"has not reaped it {grace:g} s later",
        "forever": "does not reap it: every thread waits with no timeout",
        "shutdown": "has not reaped it when the waiting shutdown returns",
    }[first.why]
    others = [facts.name(zombie.process) for zombie in zombies[1:]]
    return Breach(
        "zombie after shutdown" if first.why == "shutdown" else "zombie",
        f"{node.name.capitalize()} {node.fate} at {moment(node.died or 0)}, and {facts.name(first.parent)} {lapse}.",
        first.at,
        (f"other zombies: {listing(others)}",) if others else (),
        follows_hang=facts.stall is not None,
        process=first.process,
    )
