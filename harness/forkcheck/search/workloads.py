"""The small plans whose fault points a sweep records."""

from typing import Any

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.model.plan import (
    FEWEST_LIVES,
    Collect,
    Exit,
    Meet,
    Open,
    Pause,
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
_LARGE_BYTES = 300_000


def workloads(campaign: Campaign) -> list[Plan]:
    """The first is the first to try each kind of point, so those that go on to check the damage come first."""
    span = campaign.scenario.workers
    workers = min(max(_WORKERS, span.low), span.high)
    given = {name: values[0] for name, values in campaign.options.items()}
    small = Submit(2 * workers + 1)
    large = Submit(workers, (Task(argument_bytes=_LARGE_BYTES, result_bytes=_LARGE_BYTES),))
    flowing = Submit(6 * workers, (Task(result_bytes=_LARGE_BYTES),))
    slow = Submit(2 * workers, (Task("sleep", 2),))
    crashing = Submit(workers + 1, (Task("sigkill"), *[Task()] * workers))

    def plan(*steps: Step, options: dict[str, Any] = given, handlers: tuple[SignalName, ...] = ()) -> Plan:
        return Plan(workers, (Open(), *steps, Exit()), options=options, handlers=handlers)

    def recovering(batch: Submit, options: dict[str, Any] = given) -> Plan:
        steps = (batch, Collect(), Settle(), Meet(), *surplus(workers), Shutdown())
        return replace(plan(*steps, options=options), quick_exit=True)

    def stopping(options: dict[str, Any]) -> Plan:
        """A new worker or a replacement is still starting at the shutdown, and has the owner's handler for TERM."""
        return plan(Submit(2 * workers), Shutdown(), Collect(), options=options, handlers=(SignalName("SIGTERM"),))

    varied = (given | {name: values[-1]} for name, values in (campaign.varied_options | campaign.options).items())
    variants = [options for options in varied if options != given and campaign.allows(options)]
    offered: list[Any] = ["kill", "cancel", "nowait"]
    modes = [mode for mode in offered if f"shutdown-{mode}" in campaign.uses]
    return [
        recovering(small),
        recovering(large),
        *(recovering(small, options) for options in variants),
        recovering(crashing),
        *([recovering(Submit(small.count, via="map"))] if "map" in campaign.subject.offers else []),
        plan(slow, Shutdown(), Collect()),
        plan(slow),
        stopping(given),
        *(plan(Meet(), flowing, Pause(2), Shutdown(mode), Collect()) for mode in modes),
        replace(plan(crashing, Collect(), Settle(), Shutdown()), lives=FEWEST_LIVES),
        *map(stopping, variants),
    ]
