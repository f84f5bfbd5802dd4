"""A service on forkpool's producers and consumers. It runs until SIGTERM or its last job, and reports its tasks.

python service.py pipeline|supervise JOBS
"""

import os
import select
import sys
import time
from collections.abc import Iterator

import forkpool

CONSUMERS = 3
RECORD_BYTES = 16


def report(line: str) -> None:
    with open(os.environ.get("FORKCHECK_EVENTS", os.devnull), "a") as events:
        events.write(f"{line}\n")


def jobs(last: int = -1) -> Iterator[int]:
    report("role producer")
    for number in range(last + 1, int(sys.argv[2])):
        report(f"produced {number}")
        yield number
        time.sleep(0.002)


def handle(number: int) -> None:
    report(f"started {number}")
    time.sleep(0.002)
    report(f"done {number}")


def pipeline() -> None:
    forkpool.pipeline(forkpool.Resumable(jobs, cursor=int, start=-1), handle, consumers=CONSUMERS, retries=3)


def supervise() -> None:
    queue_out, queue_in = os.pipe()
    os.set_blocking(queue_out, False)

    def has_jobs(patience: float = 0) -> bool:
        return bool(select.select([queue_out], [], [], patience)[0])

    def produce() -> None:
        for number in jobs():
            os.write(queue_in, b"%*d" % (RECORD_BYTES, number))
            if forkpool.stopping():
                return

    def consume() -> None:
        while not forkpool.stopping():
            try:
                handle(int(os.read(queue_out, RECORD_BYTES)))
            except BlockingIOError:
                has_jobs(0.02)

    forkpool.supervise(produce, consume, consumers=CONSUMERS, drained=lambda: not has_jobs())


if __name__ == "__main__":
    {"pipeline": pipeline, "supervise": supervise}[sys.argv[1]]()
