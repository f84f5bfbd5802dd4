"""What real programs do around a pool. Exported scripts get copies of these, so they use only the standard library."""

from __future__ import annotations

import importlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any


class InputError(Exception):
    """What the input of a map raises."""


class Errand:
    """A call that is made once, by whoever first gets to it, while the main thread waits."""

    def __init__(self, call: Callable[[], object]) -> None:
        self._calls = [call]
        self._errors: list[Exception] = []
        self._undone = threading.Lock()  # Unlike an Event, it can be released by a signal handler.
        self._undone.acquire()

    def run(self) -> None:
        try:
            call = self._calls.pop()
        except IndexError:
            return
        try:
            call()
        except Exception as error:
            self._errors.append(error)
        finally:
            self._undone.release()

    def wait(self) -> None:
        self._undone.acquire()
        if self._errors:
            raise self._errors.pop()


def in_background(call: Callable[[], object]) -> Callable[[], None]:
    """Starts a thread for the call. What it returns waits for that thread to end."""
    errand = Errand(call)
    thread = threading.Thread(target=errand.run, name="caller")
    thread.start()

    def finish() -> None:
        thread.join()
        errand.wait()

    return finish


def in_handler(call: Callable[[], object], meanwhile: Callable[[], object], anywhere: bool = False) -> None:
    """Has a signal handler make the call.

    A handler must not need a lock that its own thread holds. So unless it may act `anywhere`, it lets the signal come
    again until the thread is asleep in a wait.
    """
    errand = Errand(call)

    def handle(number: int, frame: Any) -> None:
        is_in_wait = frame.f_code is threading.Condition.wait.__code__ and frame.f_locals.get("gotit") is False
        if anywhere or is_in_wait or frame.f_code is Errand.wait.__code__:
            signal.setitimer(signal.ITIMER_REAL, 0)
            errand.run()

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.002)
    try:
        meanwhile()
        errand.wait()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def keep_busy(does: str, stop: threading.Event) -> None:
    """Logs, prints or imports, for a tenth of a second at most, so that a hang can still be proved."""
    logger = logging.Logger("busy")
    logger.addHandler(logging.StreamHandler())
    end = time.monotonic() + 0.1
    while not stop.wait(0.0002) and time.monotonic() < end:
        if does == "logs":
            logger.warning("")
        elif does == "prints":
            print(flush=True)
        else:
            sys.modules.pop("colorsys", None)
            importlib.import_module("colorsys")


def generate(items: list[Any], manner: str, answered: threading.Event) -> Iterator[Any]:
    """The input of a map. Whatever is special about it comes before its last item."""
    yield from items[:-1]
    if manner == "blocking":
        time.sleep(0.01)
    elif manner == "feedback" and len(items) > 1:
        answered.wait()
    elif manner == "raising":
        answered.set()
        raise InputError("the input fails on purpose")
    yield items[-1]


def fork_child(seconds: float, waits: bool = True) -> None:
    """Signals are held back, so that none carries the child into the worker's code or leaves it unreaped."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if not (child := os.fork()):
            try:
                if waits or not os.fork():
                    time.sleep(seconds)
            finally:
                os._exit(0)
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
