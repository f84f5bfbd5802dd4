"""Chooses the kind of target for a supervisor, and loads only that one, as every search waits for it."""

from collections.abc import Callable

from forkcheck.model.program import COMMAND
from forkcheck.model.service import is_service
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.supervisor.target import Target
from forkcheck.supervisor.tracking import Tracker


def open_target(tracker: Tracker, spec: TargetSpec, still_wanted: Callable[[], None]) -> Target:
    if spec.pool == COMMAND:
        from forkcheck.targets.command.target import Command

        return Command(spec, still_wanted)
    if is_service(spec.pool):
        from forkcheck.targets.service.target import ServiceTarget

        return ServiceTarget(tracker, spec, still_wanted)
    from forkcheck.targets.pool.target import Pool

    return Pool(tracker, spec, still_wanted)
