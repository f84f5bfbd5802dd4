"""The small plans whose fault points a sweep records: each kind of load with a recovery, and each kind of end."""

from typing import Any

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.model.plan import (
    FEWEST_LIVES,
    Cancel,
    Collect,
    Exit,
    Meet,
    Open,
    Plan,
    Settle,
    Shutdown,
    Step,
    Submit,
    Task,
)
from forkcheck.model.units import SignalName
from forkcheck.search.loads import surplus

_WORKERS = 2
_LARGE = Task(argument_bytes=300_000, result_bytes=300_000)


def workloads(campaign: Campaign) -> list[Plan]:
    """The first is the first to try each kind of point, so those that go on to check the damage come first."""
    span = campaign.scenario.workers
    workers = min(max(_WORKERS, span.low), span.high)
    usual = campaign.first_options
    given = usual | (campaign.quick_options if campaign.scenario.vary_options else {})
    small = Submit(2 * workers + 1)
    mixed = Submit(3 * workers, (Task(), _LARGE, Task("sleep", 2)))
    crashing = Submit(workers + 1, (Task("sigkill"), *[Task()] * workers))

    def plan(*steps: Step, options: dict[str, Any] = given) -> Plan:
        return Plan(workers, (Open(), *steps, Exit()), options=options)

    def recovering(*steps: Step, options: dict[str, Any] = given) -> Plan:
        checked = plan(*steps, Collect(), Settle(), Meet(), *surplus(workers), Shutdown(), options=options)
        return replace(checked, quick_exit=True)

    def ending(mode: Any, options: dict[str, Any] = given) -> Plan:
        """In the midst of the work, and as in a service, with a handler for TERM."""
        return replace(plan(mixed, Shutdown(mode), Collect(), options=options), handlers=(SignalName("SIGTERM"),))

    varied = (given | {name: values[-1]} for name, values in (campaign.varied_options | campaign.options).items())
    variants = [options for options in (usual, *varied) if options != given and campaign.go_together((), options)]
    modes = [mode for mode in ("kill", "cancel", "nowait") if f"shutdown-{mode}" in campaign.uses]
    return [
        recovering(small),
        recovering(Submit(workers, (_LARGE,))),
        *(recovering(small, options=options) for options in variants),
        recovering(crashing),
        *([recovering(Submit(small.count, via="map"))] if "map" in campaign.subject.offers else []),
        *(recovering(small, Cancel(running=use == "stop")) for use in ("cancel", "stop") if use in campaign.uses),
        ending("wait"),
        plan(mixed),
        *map(ending, modes),
        replace(plan(crashing, Collect(), Settle(), Shutdown()), lives=FEWEST_LIVES),
        *(ending("wait", options) for options in variants),
    ]
