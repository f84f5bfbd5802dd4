"""At no instant are more than N workers alive, beyond the overlap that the contract declares."""

import math
from bisect import bisect_right

from forkcheck.invariants.facts import Facts, listing, moment
from forkcheck.model.crowds import changes
from forkcheck.model.history import Called, Cut
from forkcheck.model.node import Node
from forkcheck.model.operations import OVERLAPPING
from forkcheck.model.verdict import Breach, Verdict


def check(facts: Facts) -> Verdict:
    workers = facts.tree.with_role("worker") if facts.history.bounded else []
    # One that a sample first sees dead may have died long before.
    workers = [node for node in workers if not facts.history.sampled or node.died != node.born]
    calls = facts.history.all(Called)
    rooms = [facts.plan.room_at(position) for position in range(len(facts.plan.steps))]
    alive: set[int] = set()
    worst, crowd = 0, None
    for at, node, is_birth in changes(workers):
        if not is_birth:
            alive.discard(node.number)
            continue
        alive.add(node.number)
        called = bisect_right(calls, at, key=lambda call: call.at)
        size = rooms[calls[called - 1].step if called else 0]
        size *= 1 + any(spell.operation in OVERLAPPING and spell.start <= at <= spell.end for spell in facts.spells)
        if (excess := len(alive) - facts.contract.most_alive(size)) > worst:
            worst, crowd = excess, (at, size)
    breach = _too_many(facts, workers, *crowd) if crowd else None
    if not breach and (cut := facts.history.first(Cut)) and cut.why == "too many processes":
        count = sum(node.status is None for node in facts.tree.nodes.values())
        breach = Breach(
            "runaway", f"The pool forks without end: the run was stopped at {count} live processes.", cut.at
        )
    return Verdict.of(breach, {"worker births": len(workers)})


def _too_many(facts: Facts, workers: list[Node], at: int, size: int) -> Breach:
    alive = [node for node in workers if node.born == at or (node.born < at and (node.died is None or node.died > at))]
    details = [f"alive: {listing([node.name for node in alive])}"]
    if len(facts.history.started) and (idle := [node.name for node in alive if not node.ran_task]):
        details.append(f"never ran a task: {listing(idle)}")
    opened = max((call.at for call in facts.history.all(Called) if not call.step and call.at <= at), default=0)
    earlier = [node.name for node in alive if node.born < opened] if facts.plan.lives > 1 else []
    if earlier:
        details.append(f"left by earlier lives of the pool: {listing(earlier)}")
    if commands := list(dict.fromkeys(node.title[:60] for node in alive if node.title)):
        details.append(f"commands: {listing(commands, 4)}")
    return Breach(
        "too many workers",
        f"{len(alive)} workers are alive at {moment(at)}, in a pool of {size}.",
        at,
        tuple(details),
        permit="" if earlier or facts.failed_calls else _permit(facts, alive, size),
        size=len(alive) - size,
        process=alive[-1].number,
    )


def _permit(facts: Facts, alive: list[Node], size: int) -> str:
    """The first children are taken for helpers if they leave the tasks to the others, or else outlast them.

    An overlap is of old workers with their successors, so it cannot be larger than the pool.
    """
    helpers, extra = facts.contract.helpers, len(alive) - size
    first = [
        node for node in facts.tree.first_children()[helpers : helpers + extra] if node in alive and not node.ran_task
    ]
    last_to_die = sorted(alive, key=lambda node: (node.died or math.inf, node in first))[-extra:]
    are_helpers = len(first) == extra and (len(facts.history.started) or all(node in first for node in last_to_die))
    return f"helpers = {helpers + extra}" if are_helpers else f"overlap = {extra}" if extra <= size else ""
