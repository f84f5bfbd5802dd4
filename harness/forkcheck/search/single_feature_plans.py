"""Narrows a campaign to small plans with one kind of task, one use and one fault.

A slow pool gets few runs. These plans reach each feature within the first few, since they are dealt like cards and not
drawn like dice. No other feature can hide what one finds, and it needs little shrinking.
"""

import dataclasses
from collections.abc import Iterable
from random import Random
from typing import Any

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.model.faults import AIMED
from forkcheck.model.units import Span

_MOST_WORKERS = 3
_MOST_TASKS = 12
_NEEDS = {"chunks": ("map", "imap", "imap-unordered"), "kill-stubborn": ("shutdown-kill", "stop", "task-timeout")}
"""Uses that show only together with one of some others."""


def narrow(campaign: Campaign, seed: int, number: int) -> Campaign:
    """The campaign, narrowed to the features of its `number`-th such plan."""
    scenario, load, faults = campaign.scenario, campaign.scenario.load, campaign.scenario.faults

    def deal(name: str, cards: Iterable[Any], every: int = 1) -> tuple[Any, ...]:
        """One card in `every` plans. The deck is shuffled anew only when it has run out."""
        deck = list(dict.fromkeys(cards))
        if not deck or (number + 1) % every:
            return ()
        shuffles, place = divmod(number // every, len(deck))
        Random(f"{seed}/{scenario.name}/{name}/{shuffles}").shuffle(deck)
        return () if deck[place] is None else (deck[place],)

    calls = [use for use in campaign.uses if use != "initializer"]
    uses = deal("use", [None, *calls]) + deal("second use", calls, every=3)
    for use in uses:
        uses += tuple(other for other in _NEEDS.get(use, ()) if other in campaign.uses)[:1]
    spared = [] if faults.count.low else [None]
    kinds = deal("fault", [*spared, *(kind for kind in faults.kinds if kind not in AIMED)])
    narrowed = replace(
        scenario,
        workers=_at_most(scenario.workers, _MOST_WORKERS),
        exits=deal("exit", scenario.exits, every=2 if calls else 1) or scenario.exits[:1],
        load=replace(
            load,
            batches=_at_most(load.batches, 1),
            tasks=_at_most(load.tasks, _MOST_TASKS),
            kinds=deal("task", campaign.task_kinds),
            uses=(*uses, *{"initializer"}.intersection(campaign.uses)),
            initializers=deal("initializer", load.initializers, every=2 if calls else 1) or load.initializers[:1],
        ),
        faults=replace(faults, kinds=kinds, count=Span(1, 1) if faults.count.high else faults.count),
    )
    varied = campaign.varied_options
    places = ((name, place) for name, values in varied.items() for place in range(len(values)))
    options = {name: [varied[name][place]] for name, place in deal("option", places, every=4)}
    subject = replace(campaign.subject, options=options)
    return dataclasses.replace(campaign, scenario=narrowed, subject=subject)


def _at_most(span: Span, most: int) -> Span:
    return Span(span.low, max(span.low, min(span.high, most)))
