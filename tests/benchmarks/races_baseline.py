"""A stress test as one would write it by hand: a fresh interpreter, a kill at a random time, polling, a timeout.

A run has 2 or 3 workers and 4 to 24 tasks that return at once, half with 300 kB each way and some cancelled; then a
meeting and a shutdown. It kills a worker, or one time in four the owner, within the measured length of a run. It polls
with psutil every millisecond, and waits 2 s for a hang or an orphan.
"""

import ctypes
import math
import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

import psutil

_OWNER = Path(__file__).with_name("races_owner.py")
_TIMEOUT_SECONDS = 2
_POLL_SECONDS = 0.001
_OWNER_SHARE = 0.25
_PR_SET_CHILD_SUBREAPER = 36


class Effort(NamedTuple):
    """`seconds` is infinite if the time ran out."""

    seconds: float
    runs: int


def find(pool: str, invariant: str, seed: int, cap: float) -> Effort:
    """Call it in a process of its own, which adopts the orphans and ends all its children after each run."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    # One lucky first kill must not serve every specimen.
    random, began = Random(f"{seed}/{os.path.basename(pool)}"), time.monotonic()
    # Kills are spread over the length of a run, which is learnt from the runs so far.
    length, runs = 0.02, 0
    while time.monotonic() - began < cap:
        runs += 1
        with tempfile.TemporaryDirectory() as folder:
            try:
                broken, seconds = _run(pool, folder, random, random.uniform(0, length))
            finally:
                _clean_up()
        if invariant in broken and (elapsed := time.monotonic() - began) <= cap:
            return Effort(elapsed, runs)
        if seconds and not broken:
            length += (seconds - length) / 4
    return Effort(math.inf, runs)


def _run(pool: str, folder: str, random: Random, kill_after: float) -> tuple[set[str], float | None]:
    """The invariants that are seen broken, and how long the owner worked unless it was killed."""
    workers = random.randint(2, 3)
    command = [sys.executable, str(_OWNER), pool, str(workers), str(random.getrandbits(32)), folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as owner:
        assert owner.stdout
        try:
            if owner.stdout.readline() != b"ready\n":
                raise RuntimeError(f"the owner of {pool} does not start")
            return _watch(owner, workers, random, kill_after)
        finally:
            owner.kill()


def _watch(
    owner: subprocess.Popen[bytes], workers: int, random: Random, kill_after: float
) -> tuple[set[str], float | None]:
    assert owner.stdout
    process, began = psutil.Process(owner.pid), time.monotonic()
    broken: set[str] = set()
    while not select.select([owner.stdout], [], [], _POLL_SECONDS)[0]:
        alive = _alive(process.children())
        if len(alive) > workers:
            broken.add("max-workers")
        elapsed = time.monotonic() - began
        if elapsed > _TIMEOUT_SECONDS:
            return broken | {"no-hang"}, None
        if elapsed > kill_after and alive:
            kill_after = math.inf
            if random.random() < _OWNER_SHARE:
                owner.kill()
                owner.wait()
                return broken | ({"no-orphans"} if _orphans_stay() else set()), None
            with suppress(psutil.NoSuchProcess):
                random.choice(alive).kill()
    seconds = time.monotonic() - began
    broken.update(owner.stdout.readline().decode().split())
    left = process.children()
    return broken | ({"no-zombies"} if len(_alive(left)) < len(left) else set()), seconds


def _alive(processes: list[psutil.Process]) -> list[psutil.Process]:
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def _orphans_stay() -> bool:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while _alive(psutil.Process().children()):
        if time.monotonic() > deadline:
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _clean_up() -> None:
    while children := psutil.Process().children():
        for child in children:
            child.kill()
            os.waitpid(child.pid, 0)
