"""gunicorn, with each task as one request. The master is the owner's child and its one helper.

The owner stands for the service manager and for the clients. When it dies, the kernel kills the master, so a fault that
ends the owner shows what the workers do without a master.
"""

from __future__ import annotations

import contextlib
import fcntl
import mmap
import multiprocessing
import multiprocessing.popen_fork
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, ClassVar

import gunicorn
import gunicorn.glogging
import gunicorn.workers.gthread
import gunicorn.workers.sync
from gunicorn.app.base import BaseApplication
from gunicorn.config import Config

from forkcheck.driver.adapter import Adapter, Done, ExecutorAdapter, Function
from forkcheck.driver.adapters._requests import Client, application

_SETTINGS = {
    "loglevel": "warning",
    # A stop that needs the whole grace time shows as a hang.
    "graceful_timeout": 3600,
    # A task may take as long as it likes, and an idle worker looks for its master twice a second.
    "timeout": 0,
    "keepalive": 0,
    **({"control_socket_disable": True} if "control_socket_disable" in Config().settings else {}),
}
_THREADS_CAN_BE_LIMITED = gunicorn.version_info >= (24,)
"""An earlier thread worker stops reading its requests once it has `worker_connections` of them."""
_ACTIVATED_SOCKET = 3
_COUNT_BYTES = 2
_F_SETSIG = 10
"""Not every build of Python names it."""


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: dict[str, Any], initializer: Callable[[], None] | None, size: mmap.mmap) -> None:
        """`size` holds the number of workers that the master wants. Through it, TTIN and TTOU outlast a HUP."""
        self._settings = settings
        self._initializer = initializer or (lambda: None)
        self._size = size
        self._booted = -1
        super().__init__()

    def load_config(self) -> None:
        hooks = {
            "workers": _read(self._size),
            "nworkers_changed": lambda server, new, old: _write(self._size, new),
            "post_fork": lambda server, worker: self._initializer(),
            "post_worker_init": lambda worker: self._report_boot(),
        }
        for name, value in (self._settings | hooks).items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return application

    def serve(self, listener: int, booted: int, lifeline: int, owners_ends: list[int]) -> None:
        """Runs in the master, which gets its socket as from systemd, and so does not try to unlink it."""
        self._booted, lifeline = (fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (booted, lifeline))
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, _F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        for end in owners_ends:
            os.close(end)
        if listener != _ACTIVATED_SOCKET:
            os.dup2(listener, _ACTIVATED_SOCKET)
            os.close(listener)
        os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS="1")
        for inherited in ("NOTIFY_SOCKET", "GUNICORN_PID"):
            os.environ.pop(inherited, None)
        self.run()

    def _report_boot(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(self._booted, b".")


class Gunicorn(Adapter):
    version = gunicorn.__version__
    contract: ClassVar = {"helpers": 1, "worker_death": "fails-task"}
    options: ClassVar = {"worker_class": ["gthread"] if _THREADS_CAN_BE_LIMITED else [], "max_requests": [1, 2]}
    broken_errors = (ConnectionRefusedError,)
    offers = frozenset({"callback", "initializer", "resize", "reload", "shutdown-kill", "kill-stubborn"})

    def open(self, workers: int, initializer: Callable[[], None] | None = None, **options: Any) -> None:
        # A thread worker takes no more connections than it can serve, or else tasks would queue behind each other.
        settings = _SETTINGS | {"worker_connections": options.get("threads", 1)} | options
        _check(settings)
        self._size = mmap.mmap(-1, _COUNT_BYTES)
        _write(self._size, workers)
        self._client = Client(workers)
        self._reaping = threading.Lock()
        with self._client.listen() as listener:
            (boots, booted), (lifeline, self._lifeline) = os.pipe(), os.pipe()
            self._master = multiprocessing.get_context("fork").Process(
                target=_Server(settings, initializer, self._size).serve,
                args=(listener.fileno(), booted, lifeline, [boots, self._lifeline]),
                daemon=True,
            )
            self._master.start()
        os.close(booted)
        os.close(lifeline)
        self._reaper = threading.Thread(target=self._reap, daemon=True)
        self._reaper.start()
        with open(boots, "rb") as reports:
            if len(reports.read(workers)) < workers and not initializer:
                raise RuntimeError("the master ended before its workers had booted")

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        return ExecutorAdapter.watched(self._client.request(function, argument), done)

    def resize(self, workers: int) -> None:
        """Signals of one kind merge, so each waits for the one before it to take effect."""
        self._client.workers = workers
        while (size := _read(self._size)) != workers and self._reaper.is_alive():
            self._send(signal.SIGTTIN if size < workers else signal.SIGTTOU)
            while _read(self._size) == size and self._reaper.is_alive():
                time.sleep(0.001)

    def reload(self) -> None:
        self._send(signal.SIGHUP)

    def shutdown(self, mode: str) -> None:
        if mode == "wait":
            # A graceful stop finishes the requests that are under way, and promises nothing to those in the backlog.
            self._client.wait_until_taken_up()
        self._send(signal.SIGQUIT if mode == "kill" else signal.SIGTERM)
        self._reaper.join()
        self._client.close()

    def _send(self, number: int) -> None:
        with self._reaping:
            if self._master.pid and self._master.is_alive():
                os.kill(self._master.pid, number)

    def _reap(self) -> None:
        assert self._master.pid
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, self._master.pid, os.WEXITED | os.WNOWAIT)
        with self._reaping:
            self._master.join()
        os.close(self._lifeline)


def _check(settings: dict[str, Any]) -> None:
    """Raises what gunicorn itself would only print."""
    config = Config()
    for name, value in settings.items():
        config.set(name, value)
    assert config.worker_class


def _read(count: mmap.mmap) -> int:
    return int.from_bytes(count[:], "little")


def _write(count: mmap.mmap, value: int) -> None:
    count[:] = value.to_bytes(_COUNT_BYTES, "little")


ADAPTER = Gunicorn
