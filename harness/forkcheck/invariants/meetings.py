"""The meetings of a history: attempts to have N tasks run at once."""

from collections.abc import Iterator
from typing import NamedTuple

from forkcheck.invariants.evidence import thread_lines
from forkcheck.invariants.facts import Facts
from forkcheck.model.faults import Hold, Stillbirth, Storm
from forkcheck.model.history import Called, Ceased, Crashed, Fired, Operated, Parted
from forkcheck.model.verdict import Breach


class Attempt(NamedTuple):
    parted: Parted
    after_faults: bool


def last_attempts(facts: Facts) -> Iterator[Attempt]:
    """The last attempt of each step that meets, unless a fault was still at work or workers cannot start."""
    if facts.plan.dooms_newborns:
        return
    lasting: set[int] = set()
    faulted, disturbed = facts.harmed == 0, False
    attempt = None
    for event in facts.history.events:
        match event:
            case Called():
                if attempt:
                    yield attempt
                attempt, disturbed = None, bool(lasting)
            case Fired():
                faulted = disturbed = True
                if isinstance(facts.plan.faults[event.fault].action, Storm | Hold | Stillbirth):
                    lasting.add(event.fault)
            case Crashed() | Operated():
                faulted = True
            case Ceased():
                lasting.discard(event.fault)
            case Parted():
                attempt = None if disturbed or event.at > facts.owner_struck else Attempt(event, faulted)
    if attempt:
        yield attempt


def too_few(facts: Facts, parted: Parted, circumstance: str) -> Breach:
    why = "every thread waits with no timeout" if parted.how == "stuck" else "nothing more happens"
    return Breach(
        "too few at once",
        f"Of {parted.count} tasks that wait for each other, {parted.together} ran at once {circumstance}: {why}.",
        parted.at,
        thread_lines(facts, parted.stacks),
        by_waiting=parted.how == "waited",
        follows_hang=facts.stall is not None,
    )
