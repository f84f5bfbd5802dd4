"""Chooses the kind of target for a supervisor, or for a stored history."""

from collections.abc import Callable

from msgspec.structs import replace

from forkcheck.model.history import Backgrounded, Called, Doubted, History, Remark, Stall
from forkcheck.model.program import COMMAND
from forkcheck.model.tree import Tree
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.supervisor.target import Target
from forkcheck.supervisor.tracking import Tracker
from forkcheck.targets.command.kinship import is_from_shell
from forkcheck.targets.command.target import CONTRACT, Command
from forkcheck.targets.pool.target import Pool


def open_target(tracker: Tracker, spec: TargetSpec, still_wanted: Callable[[], None]) -> Target:
    return Command(spec, still_wanted) if spec.pool == COMMAND else Pool(tracker, spec, still_wanted)


def migrate(history: History) -> None:
    """A history of format 1 may lack the roles, and all else that its target adds at the end of a run."""
    if not (program := history.plan.program):
        Pool.complete(history)
        return
    history.contract = replace(history.contract, retries=CONTRACT["retries"])
    for stall in history.all(Stall):
        was_stopped = any(call.step for call in history.all(Called))
        stall.lapse = f"does not exit after {program.stop_signal}" if was_stopped else "never ends"
    for remark in history.all(Remark):
        text = f"the line {remark.text!r} in $FORKCHECK_EVENTS was not understood"
        history.events.append(Doubted(remark.at, "exactly-once", text))
    # Every child of a shell was taken for a job.
    history.events += [
        Backgrounded(node.born, node.number) for node in Tree.of(history).nodes.values() if is_from_shell(node)
    ]
    history.events.sort(key=lambda event: event.at)
    Command.complete(history)
