"""At no instant are more than N workers alive, beyond the overlap that the contract declares."""

from bisect import bisect_right
from itertools import accumulate

from forkcheck.invariants.facts import Facts, listing, moment
from forkcheck.model.history import OWNER, Called, Cut, Named, Returned
from forkcheck.model.node import Node
from forkcheck.model.verdict import Breach, Verdict


def check(facts: Facts) -> Verdict:
    program = facts.plan.program
    workers = [] if program and not program.bounded else facts.tree.with_role("worker")
    # One that a sample first sees dead may have died long before.
    workers = [node for node in workers if not facts.history.sampled or node.died != node.born]
    ready = facts.history.first(Returned)
    if program and (facts.history.first(Named) or not ready or ready.at > facts.harmed):
        # One that a fault ended before it could say anything may have been a helper.
        workers = [node for node in workers if node.ran_task or node.declared_worker or not _is_victim(facts, node)]
    # A death goes before a birth of the same instant, except the process's own.
    changes = [(node.born, 1, node.number) for node in workers]
    changes += [
        (node.died, 0 if node.died > node.born else 2, node.number) for node in workers if node.died is not None
    ]
    calls = facts.history.all(Called)
    rooms = [facts.plan.room_at(position) for position in range(len(facts.plan.steps))]
    alive: set[int] = set()
    peak, worst, breach = 0, 0, None
    for at, change, number in sorted(changes):
        if change != 1:
            alive.discard(number)
            continue
        alive.add(number)
        peak = max(peak, len(alive))
        called = bisect_right(calls, at, key=lambda call: call.at)
        size = rooms[calls[called - 1].step if called else 0]
        if (excess := len(alive) - facts.contract.most_alive(size)) > worst:
            worst, breach = excess, _too_many(facts, [facts.tree.nodes[each] for each in sorted(alive)], size, at)
    if not breach and (cut := facts.history.first(Cut)) and cut.why == "too many processes":
        count = sum(node.status is None for node in facts.tree.nodes.values())
        breach = Breach(
            "runaway", f"The pool forks without end: the run was stopped at {count} live processes.", cut.at
        )
    if program and not breach and peak < facts.plan.workers and not len(facts.history.started):
        # Too many children under one worker, or any pool under the only one: that worker may be the real parent.
        most = max((_most_at_once(node.children) for node in workers), default=0)
        if most > (facts.plan.workers if peak > 1 else 1):
            return Verdict("inconclusive")
    return Verdict.of(breach, {"worker births": len(workers)})


def _most_at_once(nodes: list[Node]) -> int:
    changes = [(node.born, 1) for node in nodes] + [(node.died, -1) for node in nodes if node.died is not None]
    return max(accumulate(change for _, change in sorted(changes)), default=0)


def _is_victim(facts: Facts, node: Node) -> bool:
    return node.number in facts.blows or (node.died is not None and node.died >= facts.owner_struck)


def _too_many(facts: Facts, alive: list[Node], size: int, at: int) -> Breach:
    contract = facts.contract
    extra = len(alive) - size
    children = [node for node in facts.tree.nodes.values() if node.parent and node.parent.number == OWNER]
    first_born = children[contract.helpers : contract.helpers + extra]
    could_be_helpers = len(first_born) == extra and all(node in alive and not node.ran_task for node in first_born)
    details = [f"alive: {listing([node.name for node in alive])}"]
    if len(facts.history.started) and (idle := [node.name for node in alive if not node.ran_task]):
        details.append(f"never ran a task: {listing(idle)}")
    opened = max((call.at for call in facts.history.all(Called) if not call.step and call.at <= at), default=0)
    if facts.plan.lives > 1 and (earlier := [node.name for node in alive if node.born < opened]):
        details.append(f"left by earlier lives of the pool: {listing(earlier)}")
    if commands := list(dict.fromkeys(node.command[:60] for node in alive if node.command)):
        details.append(f"commands: {listing(commands, 4)}")
    return Breach(
        "too many workers",
        f"{len(alive)} workers are alive at {moment(at)}, in a pool of {size}.",
        at,
        tuple(details),
        permit=f"helpers = {contract.helpers + extra}" if could_be_helpers else f"overlap = {extra}",
    )
