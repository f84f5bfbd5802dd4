"""Completes a history that was stored without the roles, and without all else that its target adds at a run's end."""

from msgspec.structs import replace

from forkcheck.model.history import Backgrounded, Called, Doubted, History, Remark, Stall
from forkcheck.model.tree import Tree
from forkcheck.targets.command.kinship import is_from_shell
from forkcheck.targets.command.target import CONTRACT, Command
from forkcheck.targets.pool.target import Pool


def migrate(history: History) -> None:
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
