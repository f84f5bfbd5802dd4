"""What an operation on a service may cost.

The contract's `may_lose` names those that may cost tasks. One that stops a server may also turn away the requests that
no worker has begun. Under `at-least-once` delivery nothing may be lost.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

from forkcheck.invariants.facts import Facts, Spell, listing
from forkcheck.invariants.stories import Story
from forkcheck.model.history import Outcome
from forkcheck.model.operations import EXIT, SEAMLESS, WORDS
from forkcheck.model.units import counted
from forkcheck.model.verdict import Breach

_LOSSES = (Outcome.ERROR, Outcome.BROKEN, Outcome.DROPPED)


def spell_of(facts: Facts, story: Story) -> Spell | None:
    """The operation that cost the task, if it was lost during one and no worker's death accounts for it."""
    outcome, at = story.outcomes[0] if story.outcomes else (Outcome.VALUE, 0)
    if outcome not in _LOSSES or (story.starts and story.starts[-1].process in facts.blows):
        return None
    spells = spells_during(facts, story, at)
    return next((spell for spell in spells if _is_allowed(facts, story, spell)), spells[0] if spells else None)


def spells_during(facts: Facts, story: Story, until: float) -> list[Spell]:
    return [spell for spell in facts.spells if spell.start <= until and facts.sent.get(story.task, 0) <= spell.end]


def _is_allowed(facts: Facts, story: Story, spell: Spell) -> bool:
    if story.outcomes[0][0] != Outcome.DROPPED and not story.starts and spell.operation not in SEAMLESS:
        return True
    if spell.operation == EXIT:
        return facts.harmed < math.inf and facts.contract.loses_per_death > 0
    return spell.operation in facts.contract.may_lose and facts.contract.delivery == "once"


def costs_of_operations(facts: Facts, stories: list[Story]) -> Iterator[Breach]:
    lost: defaultdict[Spell, list[Story]] = defaultdict(list)
    for story in stories:
        if (spell := spell_of(facts, story)) and not _is_allowed(facts, story, spell):
            lost[spell].append(story)
    for (operation, _, _), cost in lost.items():
        allowed = ", ".join(f'"{name}"' for name in (*facts.contract.may_lose, operation))
        yield Breach(
            "lost",
            f"{WORDS[operation].capitalize()} costs {counted(len(cost), 'task')}: {cost[0].remark}.",
            cost[0].outcomes[0][1],
            (f"tasks: {listing([story.task for story in cost])}",),
            site=WORDS[operation],
            permit=f"may_lose = [{allowed}]" if operation != EXIT and facts.contract.delivery == "once" else "",
        )
