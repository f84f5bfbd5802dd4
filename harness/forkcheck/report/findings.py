"""A failed run, or a case of triage, as the finding that a report shows."""

from msgspec.structs import replace

from forkcheck.model import features
from forkcheck.model.contract import Subject
from forkcheck.model.plan import Plan
from forkcheck.model.signature import least
from forkcheck.model.summary import Finding, Rate
from forkcheck.model.verdict import Invariant, Result
from forkcheck.report.story import tell
from forkcheck.report.titles import harm_of, title_of
from forkcheck.triage.cases import Case
from forkcheck.triage.signature import trigger_of


def finding_of(plan: Plan, invariant: Invariant, result: Result) -> Finding:
    breach = result.breaches[invariant]
    # A watched program may end before its later faults are due.
    met = replace(plan, faults=tuple(plan.faults[index] for index in result.fired)) if plan.open_ended else plan
    return Finding(
        title=title_of(met, invariant, breach),
        trigger=trigger_of(met),
        invariant=invariant,
        also=result.symptoms_of(invariant),
        breach=replace(breach, permit=""),
        where=breach.where,
        causes=sorted(features.causes(plan) - features.AIDS),
        steps=tell(plan, result.hung_at, result.landings, result.fired if plan.open_ended else None),
        replays=Rate(),
    )


def finding_of_case(case: Case, subject: Subject) -> Finding:
    """`subject` is that of the report, which may stand for several pools."""
    failure, title = case.failure, case.failure.campaign.subject.title
    seen = [failure.signature, *(sighting.signature for sighting in case.sightings)]
    worst = max(each.size for each in seen)
    # A line that permits this much is no cure for a failure that grows with the plan.
    permit = case.minimizer.permit if worst == failure.signature.size else ""
    own = finding_of(failure.plan, failure.invariant, failure.result)
    if case.minimizer.replays.never_came_back:
        # Nothing shows which parts of its plan matter.
        own.title = f"{harm_of(failure.plan, failure.invariant, failure.breach)}, in a rare race"
    return replace(
        own,
        also=list(dict.fromkeys([*own.also, *(name for sighting in case.sightings for name in sighting.also)])),
        breach=replace(failure.breach, permit=permit),
        subject="" if title == subject.title else title,
        scenario=failure.campaign.scenario.name,
        runs=len(case.sightings),
        replays=case.minimizer.replays,
        shrunk=case.minimizer.shrunk,
        exportable=not (failure.campaign.subject.traits or "stalling-callback" in own.causes),
        signatures=least(each.as_large_as(seen) for each in (case.signatures if case.minimizer.shrunk else seen)),
        sites=sorted({failure.breach.site, *filter(None, (each.site for each in seen))}),
        triggers=sorted(map(list, {each.needs for each in least(seen)})),
    )
