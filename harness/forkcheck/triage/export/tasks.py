"""The tasks and initializers of a script. They follow `driver.tasks`."""

from collections.abc import Callable

from forkcheck.model.plan import CRASHES, Initializer, Submit, Task
from forkcheck.triage.export.source import Lines, block, sleep, when

_IGNORE_TERM = "signal.signal(signal.SIGTERM, signal.SIG_IGN)"
_DEEDS = {
    "sleep": "time.sleep({seconds})",
    "burn": "burn({seconds})",
    "subprocess": 'subprocess.run(["sleep", "{seconds}"])',
    "daemon": 'subprocess.run("sleep 600 &", shell=True, start_new_session=True)',
    "fork": "fork_child({seconds})",
    "forked-daemon": "fork_child(600, waits=False)",
    "nested": "use_own_pool(own_pool(), closes=True)",
    "nested-kept": "use_own_pool(kept_pool(os.getpid()), closes=False)",
    "ignore-term": f"earlier = {_IGNORE_TERM}\ntime.sleep({{seconds}})\nsignal.signal(signal.SIGTERM, earlier)",
    "block": "time.sleep(600)",
    "stubborn": f"{_IGNORE_TERM}\ntime.sleep(600)",
    "failing-cleanup": "try:\n    time.sleep(600)\nfinally:\n    raise TaskError(number)",
    "sigkill": "signal.raise_signal(signal.SIGKILL)",
    "sigsegv": "signal.raise_signal(signal.SIGSEGV)",
    "abort": "os.abort()",
    "os-exit": "os._exit(7)",
    "sys-exit": "sys.exit(7)",
    "base-exception": "raise GeneratorExit",
}
INITIALIZERS: dict[Initializer, Lines] = {
    "slow": sleep(120),
    "raises": ['raise RuntimeError("the initializer fails on purpose")'],
    "dies": ["os._exit(7)"],
}

Extras = Callable[[str], Lines]
"""The lines to add at a task's start, or at its end."""


def _extras(task: Task, part: str, size: int = 0) -> list[str]:
    """What goes with the task's number in its argument, its result or its exception."""
    error = "pickle.PicklingError" if task.error == "PicklingError" else task.error
    awkward = {
        f"unpicklable-{part}": f"Unpicklable({error})",
        f"unloadable-{part}": "Unloadable()",
        "slow-pickle": f"SlowToPickle({task.duration_ms / 1000:g})",
    }
    return [*([f"bytes({size})"] if size else []), *([awkward[task.kind]] if task.kind in awkward else [])]


def _used(batch: Submit) -> tuple[Task, ...]:
    return batch.tasks[: batch.count]


def argument_of(batch: Submit, first: int) -> str:
    """In terms of `number`."""
    extras = [_extras(task, "argument", task.argument_bytes) for task in _used(batch)]
    if not any(extras):
        return "number"
    if len(extras) == 1:
        return f"(number, {', '.join(extras[0])})"
    return f"(number, {str(extras).replace(chr(39), '')}[(number - {first}) % {len(extras)}])"


def function_of(name: str, batch: Submit, first: int, extras: Extras, *, may_restart: bool) -> Lines:
    tasks, is_plain = _used(batch), argument_of(batch, first) == "number"
    body = [*([] if is_plain else ["number = argument[0]"]), *extras("task-start")]
    for turn, task in enumerate(tasks):
        is_its_turn = f"number % {len(tasks)} == {(first + turn) % len(tasks)}" if turn < len(tasks) - 1 else ""
        body += when([is_its_turn], [*_deed(task, may_restart=may_restart), *extras("task-end"), _ending(task)])
    return block(f"def {name}({'number' if is_plain else 'argument'})", body)


def _deed(task: Task, *, may_restart: bool) -> Lines:
    lines = _DEEDS.get(task.kind, "").format(seconds=f"{task.duration_ms / 1000:g}").splitlines()
    is_once = may_restart and task.kind in CRASHES and not task.always
    return when(['count(f"crash {number}") == 1' if is_once else ""], lines)


def _ending(task: Task) -> str:
    if task.kind == "raise" or task.kind.endswith("able-exception"):
        return f"raise TaskError({', '.join(['number', *_extras(task, 'exception')])})"
    return f"return {', '.join(['number', *_extras(task, 'result', task.result_bytes)])}"
