"""One run of the plain baseline: races_owner.py FILE:NAME WORKERS SEED FOLDER.

It prints "ready", works the pool, prints the invariants that it saw broken, and waits to have its children inspected.
"""

import importlib
import os
import sys
import time
from collections import Counter
from concurrent.futures import Executor, wait
from random import Random

_LARGE_BYTES = 300_000
_MEETING_SECONDS = 0.5


def echo(log: str, number: int, payload: bytes) -> tuple[int, bytes]:
    with open(log, "a") as file:
        file.write(f"{number}\n")
    return number, payload


def meet(room: str, number: int, count: int) -> bool:
    os.mkdir(f"{room}/{number}")
    deadline = time.monotonic() + _MEETING_SECONDS
    while len(os.listdir(room)) < count and time.monotonic() < deadline:
        time.sleep(0.001)
    return len(os.listdir(room)) >= count


def each_runs_once(pool: Executor, random: Random, log: str) -> bool:
    """The run's one kill may cost one task."""
    open(log, "w").close()
    payloads = [bytes(random.choice([0, _LARGE_BYTES])) for _ in range(random.randint(4, 24))]
    futures = []
    for number, payload in enumerate(payloads):
        futures.append(pool.submit(echo, log, number, payload))
        if random.random() < 0.3:
            time.sleep(random.uniform(0, 0.001))
        if random.random() < 0.2:
            random.choice(futures).cancel()
    wait(futures)
    with open(log) as file:
        starts = Counter(map(int, file))
    lost = 0
    for number, future in enumerate(futures):
        if starts[number] > (0 if future.cancelled() else 1):
            return False
        if not future.cancelled():
            lost += bool(future.exception()) or future.result() != (number, payloads[number])
    return lost <= 1


def all_meet(pool: Executor, workers: int, room: str) -> bool:
    """A meeting that the kill spoils proves nothing."""
    os.mkdir(room)
    futures = [pool.submit(meet, room, number, workers) for number in range(workers)]
    return any(future.exception() for future in futures) or all(future.result() for future in futures)


def main(specimen: str, workers: int, seed: int, folder: str) -> None:
    path, _, name = specimen.rpartition(":")
    sys.path.insert(0, os.path.dirname(path))
    factory = getattr(importlib.import_module(os.path.basename(path).removesuffix(".py")), name)
    print("ready", flush=True)
    with factory(workers) as pool:
        held = {
            "exactly-once": each_runs_once(pool, Random(seed), f"{folder}/starts"),
            "recovers": all_meet(pool, workers, f"{folder}/room"),
        }
    print(*(invariant for invariant, holds in held.items() if not holds), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
