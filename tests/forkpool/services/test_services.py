"""`supervise` and `pipeline`."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from forkpool import BrokenPool, Pipeline, Resumable, Supervisor, WorkerLost, pipeline, stopping, supervise


@contextmanager
def running(service):
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(service.run)
        try:
            yield outcome
        finally:
            service.stop()


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


class Waiter:
    """A job that says where it is and stays until it is stopped."""

    def __init__(self, arrived):
        self.arrived = arrived

    def run(self):
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.writer, False)
        signal.set_wakeup_fd(self.writer)
        self.arrived.put(os.getpid())
        while not stopping():
            os.read(self.reader, 1)

    def stop(self):
        self.arrived.put(-os.getpid())


def test_a_job_that_never_blocks_learns_of_a_stop_though_a_thread_runs_the_service(mailbox):
    arrived = mailbox()

    def spin():
        arrived.put()
        while not stopping():
            pass

    with running(Supervisor(int, spin, consumers=1)) as outcome:
        arrived.get()
    assert not outcome.result().incidents


def test_a_finished_producer_makes_no_room_for_a_consumer(mailbox, processes):
    produced, arrived = mailbox(), mailbox()
    service = Supervisor(lambda: produced.put(os.getpid(), os.getppid()), Waiter(arrived), consumers=3)
    with running(service) as outcome:
        producer, keeper = produced.take(2)
        consumers = set(arrived.take(3))
        processes.until(lambda: processes.stat(producer) is None)
        os.kill(consumers.pop(), signal.SIGKILL)
        consumers.add(arrived.get())
        assert processes.children(keeper) == consumers
    assert {-pid for pid in arrived.rest()} == consumers
    assert produced.rest() == []
    assert [incident.kind for incident in outcome.result().incidents] == ["crash"]


def test_one_shot_consumers_empty_the_users_queue_and_a_crashed_producer_is_restarted(mailbox):
    queue, done, lives, seen = mailbox(), mailbox(), mailbox(), []
    lives.put(0, 1)

    def produce():
        if not lives.get():
            crash()
        queue.put(*range(10))

    def drained():
        seen.extend(done.rest())
        return len(seen) == 10

    report = supervise(produce, lambda: done.put(queue.get()), consumers=2, drained=drained, grace=0.05)
    assert sorted(seen) == list(range(10))
    assert report.incidents[0].message == "producer 0 was killed by SIGKILL"
    assert not report.stopped


def test_a_crash_loop_ends_in_a_clear_error():
    with pytest.raises(BrokenPool, match=r"consumer 0 crashed 3 times .* status 4"):
        supervise(lambda: None, lambda: os._exit(4), consumers=1, max_crashes=3)


def test_every_item_of_every_producer_is_consumed_once(mailbox):
    done = mailbox()

    class Consumer:
        def run(self, item):
            done.put(item)

    report = pipeline([lambda: range(1500), lambda: range(1500, 3000)], Consumer(), consumers=3, queue_size=50)
    assert sorted(done.rest()) == list(range(3000))
    assert (report.produced, report.consumed, list(report.incidents)) == (3000, 3000, [])


def test_a_full_queue_holds_the_producer_back_and_a_stop_drains_it(mailbox):
    made, done = mailbox(), mailbox()

    def produce():
        for number in itertools.count():
            made.put(number)
            yield number

    release = mailbox()
    service = Pipeline(produce, lambda item: (item < 6 and release.get(), done.put(item)), consumers=1, queue_size=4)
    with running(service) as outcome:
        assert made.take(5) == [0, 1, 2, 3, 4]
        assert made.rest() == []
        release.put()
        assert made.get() == 5
        assert made.rest() == []
        service.stop()
        release.put(*range(5))
    assert done.rest() == [*range(6), *made.rest()]
    assert outcome.result().stopped


@pytest.mark.parametrize("retries", [0, 1])
def test_an_item_lost_to_a_crash_is_reported_or_retried(mailbox, retries):
    fuse = mailbox()
    fuse.put()
    report = pipeline(lambda: range(500), lambda n: n == 300 and fuse.rest() and crash(), retries=retries)
    assert report.consumed == 499 + retries
    lost = [(incident.kind, incident.item, type(incident.error)) for incident in report.incidents]
    assert lost == ([] if retries else [("lost", 300, WorkerLost)])


def test_items_that_fail_are_reported():
    incidents = []
    report = pipeline(lambda: ["1", threading.Lock(), "x", "2"], int, on_incident=incidents.append)
    assert (report.produced, report.consumed, report.counts["failed"]) == (4, 2, 2)
    assert {(incident.item, type(incident.error)) for incident in incidents} == {(None, TypeError), ("x", ValueError)}


def test_a_restarted_producer_resumes_from_its_cursor(mailbox):
    done = mailbox()

    def produce(last):
        for count, number in enumerate(range(last + 1, 100)):
            if count == 30:
                crash()
            yield number, bytes(number * 5000)

    report = pipeline(Resumable(produce, lambda item: item[0], start=-1), lambda item: done.put(item[0]), max_crashes=2)
    assert sorted(done.rest()) == list(range(100))
    assert report.counts == {"crash": 3, "gap": 0, "failed": 0, "lost": 0}


def test_without_a_cursor_the_possible_repeat_is_reported(mailbox):
    fuse, done = mailbox(), mailbox()
    fuse.put()

    def produce():
        yield 1
        if fuse.rest():
            crash()
        yield 2

    report = pipeline(produce, done.put, consumers=1)
    assert done.rest() == [1, 1, 2]
    assert [incident.kind for incident in report.incidents] == ["crash", "gap"]


@pytest.mark.parametrize("whose", ["producer", "consumer"])
def test_the_death_of_either_keeper_ends_the_run(mailbox, whose):
    keepers = {"producer": mailbox(), "consumer": mailbox()}

    def produce():
        keepers["producer"].put(os.getppid())
        yield from itertools.count()

    service = Pipeline(produce, lambda n: n or keepers["consumer"].put(os.getppid()), on_incident=id)
    with running(service) as outcome:
        os.kill(keepers[whose].get(), signal.SIGKILL)
        assert isinstance(outcome.exception(), BrokenPool)
    assert service.report.produced == service.report.consumed + service.report.counts["lost"]


def test_sigterm_drains(program):
    owner = program("""
        import forkpool, itertools
        report = forkpool.pipeline(itertools.count().__iter__, lambda n: n or print("started", flush=True))
        print(report.stopped, report.produced == report.consumed, list(report.incidents))
    """)
    assert owner.stdout.readline() == "started\n"
    owner.terminate()
    assert owner.communicate() == ("True True []\n", "")


@pytest.mark.parametrize("service", [Supervisor, Pipeline])
def test_bad_arguments(service):
    with pytest.raises(TypeError, match="a producer must be a function or an object with run"):
        service(range(3), print)
    with pytest.raises(ValueError, match="consumers must be at least 1"):
        service(list.copy, print, consumers=0)
    with pytest.raises(ValueError, match="producers must not be empty"):
        service([], print)
