"""A producer and three consumers on a pipe, made with os.fork. It runs until SIGTERM, and reports its tasks."""

import os
import select
import signal
import time
from collections.abc import Callable
from itertools import count

CONSUMERS = 3
MOST_FORKS = 1000
RECORD_BYTES = 16
SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT}

queue_out, queue_in = os.pipe()
# Only the parent keeps the writing end, so its death shows in every child as the end of this pipe.
lifeline, lifeline_held = os.pipe()


def report(line: str) -> None:
    with open(os.environ.get("FORKCHECK_EVENTS", os.devnull), "a") as events:
        events.write(f"{line}\n")


def produce() -> None:
    report("role producer")
    for number in count():
        time.sleep(0.005)
        if select.select([lifeline], [queue_in], [])[0]:
            return
        job = f"{os.getpid()}-{number}"
        report(f"produced {job}")
        # A write this small is atomic, so every read gets one whole record.
        os.write(queue_in, job.encode().ljust(RECORD_BYTES))


def consume() -> None:
    report("role consumer")
    while lifeline not in select.select([queue_out, lifeline], [], [])[0]:
        try:
            job = os.read(queue_out, RECORD_BYTES).decode().strip()
        except BlockingIOError:
            continue
        report(f"started {job}")
        time.sleep(0.005)
        report(f"done {job}")


def spawn(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        os.close(lifeline_held)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        work()
        os._exit(0)
    finally:
        os._exit(1)


def main() -> None:
    os.set_blocking(queue_out, False)
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    children = {spawn(work): work for work in [produce, *[consume] * CONSUMERS]}
    forks = len(children)
    while forks < MOST_FORKS and signal.sigwait(SIGNALS) == signal.SIGCHLD:
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            work = children.pop(pid)
            children[spawn(work)] = work
            forks += 1
    os.close(lifeline_held)
    for pid in children:
        os.waitpid(pid, 0)


if __name__ == "__main__":
    main()
