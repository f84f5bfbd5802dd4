"""Chooses the kind of target for a supervisor."""

from collections.abc import Callable

from forkcheck.model.program import COMMAND
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.supervisor.target import Target
from forkcheck.supervisor.tracking import Tracker
from forkcheck.targets.command import Command
from forkcheck.targets.pool import Pool


def open_target(tracker: Tracker, spec: TargetSpec, still_wanted: Callable[[], None]) -> Target:
    return Command(spec, still_wanted) if spec.pool == COMMAND else Pool(tracker, spec, still_wanted)
