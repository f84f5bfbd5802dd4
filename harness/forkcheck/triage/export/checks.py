"""How a script tells that the bug shows: by what the owner notes, or by a look from outside."""

import math
from dataclasses import dataclass, field

from forkcheck.model.history import Outcome
from forkcheck.model.tree import Tree
from forkcheck.triage.export.source import Evidence, Lines, Unexportable, sleep, when

NOTE_BUG = 'count("bug")'
_LEAST_SECONDS = 4
_FAILURES = ("death costs too much", "fails unharmed", "not retried", "cancelled unasked")
_FAILED = (Outcome.ERROR, Outcome.BROKEN, Outcome.CANCELLED)


@dataclass
class Check:
    """`verdict` is the body of a function of the `child` that owns the pool. The rest goes into the scenario."""

    verdict: Lines
    before_step: Lines = field(default_factory=list)
    after_step: Lines = field(default_factory=list)
    on_error: Lines = field(default_factory=list)
    """These three are for the step at which the breach came."""
    before_exit: Lines = field(default_factory=list)
    at_task_start: Lines = field(default_factory=list)
    in_initializer: Lines = field(default_factory=list)
    after_lives: Lines = field(default_factory=list)


def seconds_for(evidence: Evidence) -> int:
    """Ample for the whole plan. A hang that was waited out has had its patience within the run."""
    took = evidence.history.end / 1e9
    return round(
        _LEAST_SECONDS + took * (1 if evidence.breach.by_waiting else 3) + evidence.plan.longest_wait_ms / 1000
    )


def check_of(evidence: Evidence) -> Check:
    contract, kind, seconds = evidence.history.contract, evidence.breach.kind, seconds_for(evidence)
    ends = f"within({seconds}, lambda: child.poll() is not None)"

    def seen(condition: str = 'note("bug").exists', more_seconds: float = 3) -> Lines:
        return [f"return within({seconds + round(more_seconds)}, {condition}, child)"]

    match evidence.invariant, kind:
        case "no-hang", "hang":
            return Check([f"return hangs(child, {seconds})"])
        case "no-hang", "owner dies":
            return Check([f"return {ends} and child.returncode < 0"])
        case _, "call raises" | "refuses unharmed":
            return Check(seen(), on_error=[NOTE_BUG])
        case "no-orphans", _:
            return Check(
                [f"return {ends} and not within({contract.orphan_grace:g}, lambda: not descendants(os.getpid()))"]
            )
        case "no-zombies", "zombie after shutdown":
            return Check(seen(), after_step=when(["descendants(owner(), zombies=True)"], [NOTE_BUG]))
        case "no-zombies", _:
            look = "set(descendants(owner(), zombies=True))"
            lasting = [*sleep(200), f"dead = {look}", *sleep(1000 * contract.zombie_grace)]
            return Check(
                seen(more_seconds=contract.zombie_grace), before_step=[*lasting, *when([f"dead & {look}"], [NOTE_BUG])]
            )
        case "max-workers", _:
            helpers = [
                node
                for node in Tree.of(evidence.history).with_role("helper")
                if (node.died or math.inf) > evidence.breach.at
            ]
            alike = sum(not node.children and "resource_tracker" not in node.command for node in helpers)
            most = contract.most_alive(evidence.plan.room) + alike
            return Check(seen(f"lambda: len(workers(child.pid)) > {most}"))
        case "parallel" | "recovers", _:
            size = evidence.plan.size_at(evidence.step)
            # A worker that died idle may spoil an attempt.
            attempts = 1 if evidence.invariant == "parallel" else size + 1
            met = f"any(overlap(outcome(meet, pool, {size})) for _ in range({attempts}))"
            return Check(seen(more_seconds=size * attempts), before_step=when([f"not {met}"], [NOTE_BUG]))
        case "no-respawn-storm", _:
            births = f'len(read(str(note("births")))) > {contract.respawn_limit}'
            return Check(seen(f"lambda: {births}"), before_step=sleep(3000), in_initializer=['count("births")'])
        case "no-leaks", _:
            grows = "any(all(old < new for old, new in zip(each, each[1:])) for each in zip(*held))"
            return Check(
                seen(),
                after_lives=['print("descriptors, threads, shared mappings:", held)', *when([grows], [NOTE_BUG])],
            )
        case "exactly-once", "too many retries" | "runs twice":
            allowed = 1 + contract.retries_under(evidence.plan.options) * (kind != "runs twice")
            return Check(seen(), at_task_start=when([f'count(f"start {{number}}") > {allowed}'], [NOTE_BUG]))
        case "exactly-once", "not awaited":
            late = when(['note("shut down").exists()'], [NOTE_BUG])
            return Check(seen(), after_step=['count("shut down")'], at_task_start=[*sleep(100), *late])
        case "exactly-once", "wrong result" | "lost":
            values = "{number: value for number, value in results.items() if not isinstance(value, BaseException)}"
            wrong = (
                "any((value[0] if isinstance(value, tuple) else value) != number for number, value in values.items())"
            )
            return Check(seen(), before_exit=[f"values = {values}", *when([wrong], [NOTE_BUG])])
        case "exactly-once", _ if kind in _FAILURES:
            failed = sum(outcome in _FAILED for outcome in evidence.history.outcomes.value.items)
            errors = (
                "[each for each in results.values() if isinstance(each, BaseException) and type(each) is not TaskError]"
            )
            return Check(
                seen(), before_exit=[f"print(errors := {errors})", *when([f"len(errors) >= {failed}"], [NOTE_BUG])]
            )
    raise Unexportable(f"a script has no check for {kind!r}")
