"""A case of triage, as the finding that a report shows."""

from msgspec.structs import replace

from forkcheck.model.contract import Subject
from forkcheck.model.signature import least
from forkcheck.model.summary import Finding
from forkcheck.report.story import finding_of
from forkcheck.triage.cases import Case


def finding_of_case(case: Case, subject: Subject) -> Finding:
    """`subject` is that of the report, which may stand for several pools."""
    failure, title = case.failure, case.failure.campaign.subject.title
    seen = [failure.signature, *(sighting.signature for sighting in case.sightings)]
    return replace(
        finding_of(failure.plan, failure.invariant, failure.result),
        subject="" if title == subject.title else title,
        scenario=failure.campaign.scenario.name,
        runs=len(case.sightings),
        replays=case.minimizer.replays,
        shrunk=case.minimizer.shrunk,
        signatures=least(case.signatures),
        sites=sorted({each.site for each in seen}),
        triggers=sorted(map(list, {each.needs for each in least(seen)})),
    )
