"""Draws the plans that put a service through its events.

A service takes long to start, so one plan has several rounds: some tasks, an event, more tasks, and a meeting that
shows that the service is healthy again. Triage shrinks a failure to its own round, and replays it on a fresh service.
"""

from collections.abc import Iterator
from itertools import batched, count
from random import Random
from typing import Any, cast

from forkcheck.config import Campaign
from forkcheck.model.contract import Subject
from forkcheck.model.dice import Dice
from forkcheck.model.faults import KILL, Anchor, Fault, FaultKind, Point, Signal
from forkcheck.model.operations import ON_BROKER, Operation
from forkcheck.model.plan import (
    Collect,
    Exit,
    Meet,
    Open,
    Operate,
    Plan,
    Reload,
    Settle,
    Shutdown,
    Step,
    Submit,
    Task,
)
from forkcheck.model.scenario import Scenario
from forkcheck.model.units import Span

EVENTS = Scenario(
    name="events",
    description="a service's workers, master and broker are killed, stopped and reloaded under load",
    workers=Span(2, 3),
    weight=25,
    targets=("max-workers", "no-zombies", "no-orphans", "exactly-once", "no-hang", "parallel", "recovers"),
)

_LONG_MS, _SHORT_MS = 150, 3
"""A task is to be running still when an operation reaches its worker. A kill comes at the task's start."""
_REPEATS, _MOST_REPEATS = 4, 8
"""It takes several reloads to tell a leak from a warm-up, and some faults show only at a later outage."""
_BURST, _BURSTS = 20, 3
"""What a burst does depends on a race, so it is tried several times."""
_FEATURES = {"poison": "sigkill", "kill-logging": "log", "stuck": "task-timeout"}
_IN_WRITE = Point("during", "write")
"""Only pipes and sockets count. So it is the write to the log if the master collects that, and else the reply."""


def required_events(subject: Subject) -> list[str]:
    """As features. A pass has tried each event, so that none is missing from its table."""
    return [_FEATURES.get(event, event) for event in _deck(subject)]


def _deck(subject: Subject) -> list[str]:
    traits = subject.traits
    assert traits
    deck = ["kill-busy", *traits.operations, *["kill-idle"] * traits.has_idle_workers, "kill-all"]
    return deck + ["poison", "kill-logging"] * traits.runs_python + ["stuck"] * ("task-timeout" in subject.offers)


def service_plans(campaign: Campaign, seed: int) -> Iterator[Plan]:
    """Each hand of events is played once for each choice of options, so that their answers can stand side by side."""
    for number, hand in enumerate(_hands(campaign, seed)):
        for options in campaign.choices:
            yield plan_of(campaign, Dice.seeded(f"{seed}/events/{number}"), hand, options)


def _hands(campaign: Campaign, seed: int) -> Iterator[tuple[str, ...]]:
    """The first deal is in the order of what users most want to know."""
    traits, offers = campaign.subject.traits, campaign.subject.offers
    assert traits
    deck = _deck(campaign.subject)
    alone: list[tuple[str, ...]] = [
        (name,) * max(_REPEATS, min(2 * traits.rounds, _MOST_REPEATS))
        for name in traits.operations
        if name in ("reload", "broker-restart")
    ]
    final = [("bad-start",)] * ("initializer" in offers) + [("burst",)] * (_BURSTS * ("reload" in offers))
    for deal in count():
        cards = deck * max(traits.rounds // len(deck), 1)
        if deal:
            Random(f"{seed}/events/{deal}").shuffle(cards)
        else:
            yield (cards.pop(0),)
        yield from final
        yield from batched(cards, traits.rounds, strict=False)
        yield from alone


def plan_of(campaign: Campaign, dice: Dice, hand: tuple[str, ...], options: dict[str, Any]) -> Plan:
    workers = dice.between(campaign.scenario.workers.low, campaign.scenario.workers.high)
    if hand == ("bad-start",):
        doomed = (Open(), Submit(), Settle(), Collect(), Shutdown(), Exit())
        return Plan(campaign.scenario.workers.low, doomed, options=options, initializer="raises")
    steps: list[Step] = [Open(), Meet()]
    faults: list[Fault] = []
    for event in hand:
        if event == "burst":
            steps.append(Reload(_BURST))
        else:
            _add_round(steps, faults, event, workers, dice)
    return Plan(workers, (*steps, Shutdown(), Settle(), Exit()), tuple(faults), options)


def _add_round(steps: list[Step], faults: list[Fault], event: str, workers: int, dice: Dice) -> None:
    here, short = len(steps), (Task("sleep", _SHORT_MS),)
    backlog = workers + dice.between(0, 2)
    match event:
        case "kill-busy" | "kill-all":
            start, kind = Anchor("task-start", here, dice.between(0, workers - 1)), cast("FaultKind", event)
            target: Any = "here" if event == "kill-busy" else "workers"
            faults.append(Fault(kind, "running", Signal(KILL), start, target=target, count=workers))
            steps.append(Submit(backlog, (Task("sleep", 10 * _SHORT_MS),)))
        case "kill-idle":
            slot = dice.between(0, workers - 1)
            faults.append(Fault("kill-idle", "idle", Signal(KILL), Anchor("call", here), target="workers", slot=slot))
            steps += [Settle(), Submit(backlog, short)]
        case "kill-logging":
            faults.append(Fault("aimed-kill", "running", Signal(KILL), Anchor("task-start", here), _IN_WRITE))
            steps.append(Submit(1, (Task("log"),)))
        case "poison":
            steps.append(Submit(1, (Task("sigkill", always=True),)))
        case "stuck":
            steps.append(Submit(1, (Task("block"),), timeout_ms=200))
        case _:
            steps += [Submit(backlog, (Task("sleep", _LONG_MS),)), Operate(cast("Operation", event))]
            steps.append(Submit(2 * workers, short, gap_ms=0 if event in ON_BROKER else 5))
    steps += [Collect(), Settle(), Meet()]
