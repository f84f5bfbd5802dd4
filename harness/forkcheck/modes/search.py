"""`run` and `sweep`: the plans of scenarios, on a pool."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any, get_args

from forkcheck.config import Campaign, Config, Limits
from forkcheck.model import features
from forkcheck.model.answers import options_text
from forkcheck.model.errors import UsageError
from forkcheck.model.faults import FaultKind
from forkcheck.model.pairs import Pairs
from forkcheck.model.paths import import_folders
from forkcheck.model.plan import Crash, Poison, Work
from forkcheck.model.program import COMMAND
from forkcheck.model.scenario import Scenario, built_in, load_scenario
from forkcheck.model.service import is_service, read_service, service_file
from forkcheck.model.summary import Summary
from forkcheck.report.progress import Outcome, Progress
from forkcheck.search.menu import Menu
from forkcheck.search.probe import probe, target_of
from forkcheck.search.requirements import required
from forkcheck.search.service_plans import EVENTS, required_events, service_plans
from forkcheck.search.sources import Drawn, Source, sources_of
from forkcheck.session import Session
from forkcheck.supervisor.client import Supervisor

_BACKLOG_SECONDS, _BACKLOG_SHARE = 5, 0.08
_SERVICE_SECONDS, _SERVICE_RUNS = 50, 16
"""In place of the stock bounds, since a service takes seconds to start."""
_SERVICE_OVERTIME_SECONDS = 120
"""A sound service may rest for a minute as it recovers. A run that was cut off then would leave a hang in doubt."""


def search(config: Config, progress: Progress, *, sweep: bool = False, among: Sequence[str] = ()) -> Outcome:
    """A search that is one `among` several scenarios takes only its share of the project's bound."""
    names = ["aimed", "places"] if sweep else list(dict.fromkeys(config.settings.scenarios or built_in()))
    scenarios = [_scenario(name) for name in names]
    pool = config.given.pool or _pool_of(scenarios) or config.project.pool or "forkpool"
    if pool == COMMAND:
        raise UsageError("a command is checked by `forkcheck watch`")
    usual = {}
    if is_service(pool):
        usual["usual_seconds"] = _SERVICE_SECONDS
        if sweep or not config.settings.scenarios:
            names = ["aimed"] if sweep else usual_scenarios(pool)
            scenarios = [_scenario(name) for name in names]
    elif EVENTS in scenarios:
        raise UsageError(f"scenario {EVENTS.name} is for a service, and pool {pool} is none")
    share = _weight(scenarios) / _weight([_scenario(name) for name in among] or scenarios)
    limits = config.limits(ends_by_itself=sweep, share=share, **usual)
    if is_service(pool) and limits.is_elastic:
        runs = limits.runs and min(limits.runs, _SERVICE_RUNS)
        limits = dataclasses.replace(limits, runs=runs, overtime_seconds=_SERVICE_OVERTIME_SECONDS)
    # A scenario that the user picked or wrote is run at its full size, unless it would take the time of others.
    if limits.runs and (among or not config.settings.scenarios) and built_in().keys() >= set(names):
        limits = dataclasses.replace(limits, backlog_seconds=_BACKLOG_SECONDS)
    elif not limits.runs and len(scenarios) > 1:
        limits = dataclasses.replace(limits, backlog_seconds=max(_BACKLOG_SHARE * limits.seconds_left, 1))
    with Session("sweep" if sweep else "run", config, progress) as session:
        target = target_of(pool, config.settings.python, session.folders)
        progress.seeded(config.seed)
        subject = session.subject_of(target, pool, limits)
        _probe_all(session.supervisors[0], [config.campaign(scenario, subject) for scenario in scenarios], limits)
        campaigns = [config.campaign(scenario, subject) for scenario in scenarios]
        session.open(subject, config.seed)
        sources = [source for each in campaigns for source in _sources(each, config.seed, endless=not sweep)]
        session.search(sources, limits, _required)
        if account := session.summary.account:
            # The table answers for the user's settings, and not for those that the search drew.
            asked = {options_text(options) for campaign in campaigns for options in campaign.choices}
            account.answers = [answer for answer in account.answers if answer.options in asked]
        _note_unexercised(session.summary, campaigns, sweep=sweep)
        menus = [Menu(each) for each in campaigns if not (each.is_aimed_only or is_service(pool))]
        if possible := set().union(*(menu.pairs for menu in menus)):
            session.summary.pairs = Pairs.of(possible, session.totals.pairs)
        return session.finish(set().union(*(scenario.must_exercise for scenario in scenarios)))


def usual_scenarios(pool: object) -> list[str]:
    if isinstance(pool, str) and is_service(pool):
        return [EVENTS.name, *read_service(service_file(pool, import_folders())).scenarios]
    return list(built_in())


def _scenario(name: str) -> Scenario:
    return EVENTS if name == EVENTS.name else load_scenario(name)


def _sources(campaign: Campaign, seed: int, *, endless: bool) -> Iterable[Source]:
    if campaign.scenario.name == EVENTS.name and campaign.subject.traits:
        return [Drawn(campaign, service_plans(campaign, seed))]
    return sources_of(campaign, seed, endless=endless)


def _required(campaign: Campaign, exercised: Collection[str]) -> list[str]:
    if campaign.scenario.name == EVENTS.name and campaign.subject.traits:
        return required_events(campaign.subject)
    return required(campaign, exercised)


def _weight(scenarios: list[Scenario]) -> int:
    return sum(scenario.weight for scenario in scenarios)


def _pool_of(scenarios: list[Scenario]) -> str | None:
    pools = sorted({scenario.pool for scenario in scenarios if scenario.pool})
    if len(pools) > 1:
        raise UsageError(f"the scenarios name different pools ({', '.join(pools)}): run them apart, or give a pool")
    return pools[0] if pools else None


def _probe_all(supervisor: Supervisor, campaigns: list[Campaign], limits: Limits) -> None:
    """Try each value of each option that the user gave."""
    tried: list[dict[str, Any]] = []
    for campaign in campaigns:
        first = campaign.first_options
        others = (first | {name: value} for name, values in campaign.options.items() for value in values[1:])
        for options in (first, *others):
            if options not in tried:
                tried.append(options)
                probe(supervisor, campaign.contract, campaign.scenario.workers.low, options, limits.deadline)


def _note_unexercised(summary: Summary, campaigns: list[Campaign], *, sweep: bool) -> None:
    subject = campaigns[0].subject
    if subject.traits:
        # Most of what a pool may offer has no meaning for a service, and a callback is its client's affair.
        names = [*required_events(subject), *(use for use in subject.offers if use != "callback")]
    else:
        kinds = (kind for group in (Work, Poison) for kind in get_args(group) if campaigns[0].can_give(kind))
        names = [*get_args(FaultKind), *get_args(Crash), *subject.offers, *kinds]
    offered = [subject.options, *(campaign.options for campaign in campaigns)]
    names += (features.option(name, value) for table in offered for name, values in table.items() for value in values)
    drawn = {name for each in campaigns for name in (*_required(each, ()), *(() if sweep else Menu(each).features))}
    summary.not_exercised = [name for name in dict.fromkeys(names) if name not in summary.exercised]
    summary.left_out = [name for name in summary.not_exercised if name not in drawn]
