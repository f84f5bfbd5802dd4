"""The pool as a `concurrent.futures.Executor`, with nothing going wrong."""

import asyncio
import concurrent.futures as futures
import multiprocessing
import os
import random
import sys
import threading
import time

import pytest

from forkpool import Pool, RemoteTraceback

state = {}


def echo(value):
    return value


def look_up(key):
    return state[key]


def hold(arrived, release):
    arrived.put(os.getpid())
    return release.get()


def warm(pool):
    """Teach the pool that tasks are tiny, so that it makes big batches."""
    assert [future.result() for future in [pool.submit(echo, n) for n in range(5000)]] == list(range(5000))


def test_results_keywords_and_remote_tracebacks():
    with Pool(max_workers=2) as pool:
        assert isinstance(pool, futures.Executor)
        assert pool.submit(dict, fn=1, self=2).result() == {"fn": 1, "self": 2}
        error = pool.submit(look_up, "missing").exception()
    assert isinstance(error, KeyError)
    assert isinstance(error.__cause__, RemoteTraceback)
    assert "return state[key]" in str(error.__cause__)


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, GeneratorExit, StopIteration])
def test_any_exception_is_an_outcome_and_costs_no_worker(kind):
    def fail():
        raise kind

    with Pool(1) as pool:
        worker = pool.submit(os.getpid).result()
        assert type(pool.submit(fail).exception()) is kind
        assert pool.submit(os.getpid).result() == worker


def test_wait_as_completed_and_asyncio():
    async def through_asyncio(pool):
        return await asyncio.gather(*(asyncio.get_running_loop().run_in_executor(pool, echo, n) for n in range(50)))

    with Pool(2) as pool:
        done, waiting = futures.wait([pool.submit(echo, n) for n in range(500)])
        assert (len(done), waiting) == (500, set())
        completed = futures.as_completed([pool.submit(echo, n) for n in range(500)])
        assert sorted(future.result() for future in completed) == list(range(500))
        assert asyncio.run(through_asyncio(pool)) == list(range(50))


def test_result_times_out_and_can_be_asked_again(mailbox):
    arrived, release = mailbox(), mailbox()
    with Pool(1) as pool:
        future = pool.submit(hold, arrived, release)
        arrived.get()
        with pytest.raises(futures.TimeoutError):
            future.result(0.02)
        assert future.running()
        assert not future.cancel()
        release.put(7)
        assert future.result() == 7


def test_a_cancelled_task_never_ran(mailbox):
    ran = mailbox()
    with Pool(2) as pool:
        warm(pool)
        submitted = [pool.submit(ran.put, n) for n in range(3000)]
        cancelled = {n for n in range(2999, 0, -2) if submitted[n].cancel()}
        futures.wait(submitted)
    assert sorted(ran.rest()) == sorted(set(range(3000)) - cancelled)


def test_shutdown_cancels_all_that_has_not_started(mailbox, processes):
    arrived, release = mailbox(), mailbox()
    with Pool(1) as pool:
        warm(pool)
        running, *queued = [pool.submit(hold, arrived, release)] + [pool.submit(echo, n) for n in range(100)]
        arrived.get()
        pool.shutdown(wait=False, cancel_futures=True)
        futures.wait(queued)
        release.put(1)
        with pytest.raises(RuntimeError, match="after shutdown"):
            pool.submit(echo, 1)
    assert running.result() == 1
    assert all(future.cancelled() for future in queued)


@pytest.mark.parametrize("workers", [2, 16])
def test_tasks_that_wait_for_each_other_meet_after_big_batches(mailbox, workers):
    arrived, release = mailbox(), mailbox()
    with Pool(workers) as pool:
        warm(pool)
        submitted = [pool.submit(hold, arrived, release) for _ in range(workers)]
        assert len(set(arrived.take(workers))) == workers
        release.put(*[1] * workers)
        assert [future.result() for future in submitted] == [1] * workers


def test_a_slow_task_holds_up_neither_earlier_results_nor_later_tasks(mailbox):
    arrived, release = mailbox(), mailbox()
    with Pool(2) as pool:
        warm(pool)
        submitted = [pool.submit(hold, arrived, release) if n == 300 else pool.submit(echo, n) for n in range(600)]
        assert [future.result() for future in submitted[:300] + submitted[301:]] == [*range(300), *range(301, 600)]
        release.put(300)
        assert submitted[300].result() == 300


def test_tasks_of_one_batch_share_no_argument():
    def grow(items):
        items.append(1)
        return len(items)

    shared = []
    with Pool(1) as pool:
        assert {future.result() for future in [pool.submit(grow, shared) for _ in range(300)]} == {1}


def test_many_threads_submit_and_wait_at_once():
    wrong = []

    def client(base):
        for number in range(base, base + 500):
            if pool.submit(echo, number).result() != number:
                wrong.append(number)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with Pool(3) as pool:
            clients = [threading.Thread(target=client, args=(1000 * n,)) for n in range(4)]
            for thread in clients:
                thread.start()
            for thread in clients:
                thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert not wrong


def test_a_callback_may_block_raise_and_wait_for_the_pool(mailbox, caplog):
    arrived, release, proceed, seen = mailbox(), mailbox(), threading.Event(), []
    with Pool(1) as pool:
        future = pool.submit(hold, arrived, release)
        future.add_done_callback(lambda _: proceed.wait())
        future.add_done_callback(lambda _: sys.exit("from a callback"))
        future.add_done_callback(lambda _: (seen.append(pool.submit(echo, 2).result()), arrived.put()))
        release.put()
        assert pool.submit(echo, 1).result() == 1
        proceed.set()
        arrived.take(2)
    assert seen == [2]
    assert "from a callback" in caplog.text


@pytest.mark.parametrize("max_tasks", [1, 3])
def test_workers_are_recycled(max_tasks):
    with Pool(1, max_tasks_per_child=max_tasks) as pool:
        pids = [future.result() for future in [pool.submit(os.getpid) for _ in range(12)]]
    assert [pids.count(pid) for pid in set(pids)] == [max_tasks] * (12 // max_tasks)


def test_fresh_workers_are_seeded_apart():
    with Pool(1, max_tasks=1) as pool:
        assert len({pool.submit(lambda: random.random()).result() for _ in range(3)}) == 3


def put_on_queue(value):
    state["queue"].put(value)


def test_the_initializer_inherits_what_cannot_be_pickled():
    queue = multiprocessing.get_context("fork").Queue()
    queue.put("owner")
    with Pool(1, initializer=state.__setitem__, initargs=("queue", queue)) as pool:
        pool.submit(put_on_queue, "worker").result()
    assert {queue.get(timeout=60), queue.get(timeout=60)} == {"owner", "worker"}
    queue.close()
    queue.join_thread()


def test_resize(mailbox, processes):
    arrived, release = mailbox(), mailbox()
    with Pool(1) as pool:
        keeper = pool.submit(os.getppid).result()
        pool.resize(3)
        submitted = [pool.submit(hold, arrived, release) for _ in range(3)]
        assert set(arrived.take(3)) == processes.children(keeper)
        pool.resize(1)
        release.put(1, 1, 1)
        assert [future.result() for future in submitted] == [1, 1, 1]
        processes.until(lambda: len(processes.children(keeper)) == 1)
        assert pool.submit(echo, 1).result() == 1


def test_a_pool_within_a_task():
    def nested():
        with Pool(2) as inner:
            return sum(inner.map(abs, range(10)))

    with Pool(2) as pool:
        assert pool.submit(nested).result() == 45


def test_a_dropped_pool_finishes_its_work_and_ends():
    assert Pool(2).submit(echo, 1).result() == 1


def test_an_idle_pool_never_wakes(processes):
    def switches():
        with open(f"/proc/self/task/{thread.native_id}/status") as status:
            return [line for line in status if "ctxt_switches" in line]

    def still():
        before = switches()
        time.sleep(0.2)
        return switches() == before

    with Pool(2) as pool:
        warm(pool)
        (thread,) = [thread for thread in threading.enumerate() if thread.name == "forkpool-dispatcher"]
        processes.until(still)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"workers": 0}, ValueError, "workers must be at least 1"),
        ({"workers": 1.5}, TypeError, "workers must be an integer"),
        ({"workers": 1, "max_workers": 1}, TypeError, "same option"),
        ({"retries": -1}, ValueError, "retries"),
        ({"max_tasks": 0}, ValueError, "max_tasks"),
        ({"task_timeout": float("nan")}, ValueError, "task_timeout"),
        ({"initializer": 3}, TypeError, "initializer"),
        ({"mp_context": "fork"}, TypeError, "mp_context"),
    ],
)
def test_bad_options(options, kind, words):
    with pytest.raises(kind, match=words):
        Pool(**options)
