"""Imports the pool once, and forks an owner for each job on standard input."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import platform
import resource
import signal
import sys
import threading
import traceback
from typing import Any

from forkcheck.driver import places
from forkcheck.driver.adapter import Adapter
from forkcheck.driver.coverage import recorder
from forkcheck.driver.journal import Journal, describe
from forkcheck.driver.loader import LoadError, load_adapter
from forkcheck.driver.own_files import is_own, is_standard_pool
from forkcheck.driver.owner import Owner
from forkcheck.driver.quick_exit import skip_teardown

_COLD_START = """\
import json, sys
sys.path[:], job = json.loads(sys.argv.pop())
from forkcheck.driver.template import own
own(job)
"""
_owners: list[object] = []
"""Keeps the pool alive until the interpreter exits, as a program's global would."""


def serve(pool: str, answers: int) -> None:
    """Returns in each owner, which thus leaves through a normal interpreter exit: some pools hang only there."""
    jobs = os.fdopen(os.dup(0), "rb")
    _redirect(os.devnull, os.O_RDONLY, 0)
    os.set_inheritable(answers, False)
    reset_inheritance()
    bystanders = _loaded_by_site()
    with open(answers, "w") as answer:
        try:
            adapter_class = load_adapter(pool)
            description = json.dumps({**_description(pool, adapter_class), "bystanders": bystanders})
        except BaseException as error:
            reason = str(error) if isinstance(error, LoadError) else describe(error)
            print(json.dumps({"error": f"cannot load pool {pool}: {reason}"}), file=answer)
            return
        _import_ahead()
        print(description, file=answer)
    sys.stdout.flush()
    can_be_forked = threading.active_count() == 1 and not _has_children()
    gc.collect()
    gc.freeze()
    for line in jobs:
        recorder.before_run()
        if owner := os.fork():
            with contextlib.suppress(ChildProcessError):
                os.waitpid(owner, 0)
            continue
        jobs.close()
        os.setsid()
        job = json.loads(line)
        _redirect(job["output"], os.O_WRONLY | os.O_APPEND, 1, 2)
        os.environ["FORKCHECK_EVENTS"] = job["events"]
        if not can_be_forked:
            # What the import started is not the fork's, so the owner imports the pool for itself.
            os.execv(sys.executable, [sys.executable, "-c", _COLD_START, json.dumps([sys.path, job])])
        recorder.in_run()
        own(job)
        return


def own(job: dict[str, Any]) -> None:
    places.watch(job)
    _owners.append(running := Owner(load_adapter(job["pool"]), job))
    running.perform()
    if job["plan"]["quick_exit"]:
        skip_teardown(Journal.at(job["events"]))


def _loaded_by_site() -> list[str]:
    """The files that a `.pth` file or `sitecustomize` has imported. Their hooks run at each fork or exit."""
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    return [file for file in files if isinstance(file, str) and is_own(file) and not is_standard_pool(file)]


def _import_ahead() -> None:
    """What the standard library imports only once it is used, and so would in every run."""
    try:
        raise RuntimeError
    except RuntimeError:
        traceback.format_exc()
    if "multiprocessing" in sys.modules:
        for name in ("popen_fork", "queues", "resource_tracker", "synchronize"):
            with contextlib.suppress(ImportError):
                importlib.import_module(f"multiprocessing.{name}")


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _description(pool: str, adapter: type[Adapter]) -> dict[str, Any]:
    return {
        "pool": pool,
        "interpreter": f"{platform.python_implementation()} {platform.python_version()}",
        "version": adapter.version,
        "contract": adapter.contract,
        "options": adapter.options,
        "quick_options": adapter.quick_options,
        "conflicts": adapter.conflicts,
        "fewest_workers": adapter.fewest_workers,
        "is_factory": adapter.__module__ == "forkcheck.driver.factory",
    }


def _redirect(path: str, flags: int, *targets: int) -> None:
    descriptor = os.open(path, flags)
    for target in targets:
        os.dup2(descriptor, target)
    os.close(descriptor)


def reset_inheritance() -> None:
    """Start from what a shell gives a program, whatever forkcheck was started with, and dump no cores."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.Signals:
        if signal.getsignal(number) == signal.SIG_IGN and number not in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A limit of 0 does not stop a dump into a pipe, and 1 does.
    core_limit = 1 if resource.getrlimit(resource.RLIMIT_CORE)[1] else 0
    resource.setrlimit(resource.RLIMIT_CORE, (core_limit, core_limit))
