"""How a script spells each call on each kind of pool. It follows the adapters in `driver.adapters`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from typing import Any

from forkcheck.triage.export.source import Evidence, Lines, Unexportable, call

_MAP = "pool.{via}({task}, {arguments}{chunk}{keywords})"
_JOBLIB_MAP = "pool.map({task}, {arguments}, batch_size={size} or 'auto'{keywords}"
_EXECUTOR = {
    "submit": "pool.submit({task}, {argument})",
    "callback": "{future}.add_done_callback({callback})",
    "result": "result",
    "map": _MAP,
    "cancel": "future.cancel()",
    "shutdown-wait": "pool.shutdown()",
    "shutdown-nowait": "pool.shutdown(wait=False)",
    "shutdown-cancel": "pool.shutdown(cancel_futures=True)",
}
_APPLY = {
    "submit": "pool.apply_async({task}, ({argument},){callbacks})",
    "result": "get",
    **dict.fromkeys(("map", "imap", "imap-unordered"), _MAP),
    "shutdown-wait": "pool.close()\npool.join()",
    "shutdown-nowait": "pool.close()\nthreading.Thread(target=pool.join, daemon=True).start()",
    "shutdown-kill": "pool.terminate()\npool.join()",
}
_SCHEDULE = "pool.schedule({task}, ({argument},), timeout={timeout})"

Options = dict[str, Any]
"""Each value is source."""


@dataclass
class Spelling:
    name: str
    opening: Callable[[int, Options], Lines]
    forms: dict[str, str]

    @property
    def is_reentrant(self) -> bool:
        return self.name == "forkpool"

    def of(self, use: str, **blanks: object) -> str:
        if use not in self.forms:
            raise Unexportable(f"a script has no way to write {use} for pool {self.name}")
        return self.forms[use].format(**blanks)


def _context(options: Options, usual: str = "None", module: str = "multiprocessing") -> str:
    return f"{module}.get_context({options.pop('start_method', usual)})"


def _futures(workers: int, options: Options) -> Lines:
    context = _context(options, '"spawn"' if "max_tasks_per_child" in options else '"fork"')
    return [f"pool = {call('concurrent.futures.ProcessPoolExecutor', workers, context, **options)}"]


def _multiprocessing(workers: int, options: Options) -> Lines:
    context = _context(options, '"fork"')
    return [f"pool = {call(f'{context}.Pool', workers, **options)}"]


def _loky(workers: int, options: Options) -> Lines:
    make = "ProcessPoolExecutor" if options.get("start_method") == "'fork'" else "get_reusable_executor"
    settings = call("dict", context=_context(options, module="loky.backend.context"), **{"timeout": "None"} | options)
    return ["import loky", f"settings = {settings}", f"pool = loky.{make}({workers}, **settings)"]


def _pebble(workers: int, options: Options) -> Lines:
    timers = {"sleep_unit": 0.01, "term_timeout": 0.2, "channel_lock_timeout": max(1, workers // 2)}
    lines = [f"pebble.CONSTS.{name} = {options.pop(name, seconds)}" for name, seconds in timers.items()]
    context = _context(options, '"fork"')
    return ["import pebble", *lines, f"pool = {call('pebble.ProcessPool', workers, context=context, **options)}"]


def _billiard(workers: int, options: Options) -> Lines:
    settings = {"context": _context(options, module="billiard"), "lost_worker_timeout": 0.5} | options
    return ["import billiard.pool", f"pool = {call('billiard.pool.Pool', workers, **settings)}"]


def _mpire(workers: int, options: Options) -> Lines:
    if own := {"initializer", "worker_lifespan"} & options.keys():
        raise Unexportable(f"a script has no way to write {min(own)} for pool mpire")
    return ["import mpire", f"pool = {call('mpire.WorkerPool', workers, **{'order_tasks': True} | options)}"]


def _joblib(workers: int, options: Options) -> Lines:
    return ["import joblib", f"pool = {call('Batches', 'joblib', n_jobs=workers, **options)}"]


def _forkpool(workers: int, options: Options) -> Lines:
    return ["import forkpool", f"pool = {call('forkpool.Pool', workers, **options)}"]


_BUILT_IN = {
    "futures": (_futures, _EXECUTOR | {"shutdown-kill": "pool.kill_workers()"}),
    "multiprocessing": (_multiprocessing, _APPLY),
    "loky": (
        _loky,
        _EXECUTOR
        | {"resize": "pool = loky.get_reusable_executor({workers}, **settings)"}
        | {"shutdown-kill": "pool.shutdown(kill_workers=True)"},
    ),
    "joblib": (
        _joblib,
        _EXECUTOR
        | {"map": f"{_JOBLIB_MAP})", "imap": f"{_JOBLIB_MAP}, return_as='generator')"}
        | {"imap-unordered": f"{_JOBLIB_MAP}, return_as='generator_unordered')"}
        | {"task-timeout": "pool.submit({task}, {argument}, timeout={timeout})"},
    ),
    "pebble": (
        _pebble,
        _EXECUTOR
        | {"submit": _SCHEDULE, "task-timeout": _SCHEDULE, "stop": "future.cancel()", "map": f"{_MAP}.result()"}
        | {"shutdown-wait": "pool.close()\npool.join()", "shutdown-nowait": "pool.close()"}
        | {"shutdown-kill": "pool.stop()\npool.join()"},
    ),
    "billiard": (
        _billiard,
        _APPLY
        | {"task-timeout": "pool.apply_async({task}, ({argument},), timeout={timeout}{callbacks})"}
        | {"resize": "pool.{verb}({by})"},
    ),
    "mpire": (
        _mpire,
        _APPLY
        | dict.fromkeys(
            ("map", "imap", "imap-unordered"), "pool.{via}({task}, {kind}(zip({arguments})), chunk_size={size})"
        )
        | {"task-timeout": "pool.apply_async({task}, ({argument},), task_timeout={timeout}{callbacks})"}
        | {"shutdown-wait": "pool.stop_and_join()", "shutdown-kill": "pool.terminate()"},
    ),
    "forkpool": (
        _forkpool,
        _EXECUTOR
        | {"task-timeout": _SCHEDULE, "stop": "pool.stop(future)", "resize": "pool.resize({workers})", "imap": _MAP}
        | {"imap-unordered": "pool.imap({task}, {arguments}, ordered=False{chunk})"}
        | {"shutdown-kill": "pool.terminate()"},
    ),
}


def spelling_of(evidence: Evidence) -> Spelling:
    pool, subject = evidence.pool, evidence.subject
    if pool in _BUILT_IN:
        return Spelling(pool, *_BUILT_IN[pool])
    if not subject.is_factory:
        raise Unexportable(f"pool {subject.pool} is driven by an adapter, which needs forkcheck")
    source, _, name = pool.rpartition(":")
    if source.endswith(".py"):
        folder, module = os.path.split(source.removesuffix(".py"))
    else:
        holders = (each for each in ("", evidence.folder) if PathFinder.find_spec(source.partition(".")[0], [each]))
        folder, module = next(holders, ""), source
    if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise Unexportable(f"a script cannot import {subject.pool}")

    def opening(workers: int, options: Options) -> Lines:
        made = call(f"{module}.{name}", workers, **options)
        # Another checkout, in which the script is run, comes before this one.
        path = f"sys.path[:] = [{os.path.relpath(folder or '.')!r}, *sys.path, {os.path.abspath(folder)!r}]"
        return [path, f"import {module}", f"pool = {made}"]

    return Spelling(subject.pool, opening, _EXECUTOR if "as-completed" in subject.offers else _APPLY)
