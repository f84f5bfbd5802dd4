"""Deaths, time limits, refused forks and failed starts."""

import copy
import errno
import os
import random
import signal
import subprocess
import threading
from concurrent.futures import wait

import pytest

from forkpool import BrokenPool, Pool, TaskStopped, TaskTimeout, WorkerLost
from forkpool.kernel import linux


def record(ran, number, fatal):
    ran.put(number)
    if number == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def hang(arrived):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    arrived.put(os.getpid(), subprocess.Popen(["sleep", "600"]).pid)
    threading.Event().wait()


class Fatal:
    def __reduce__(self):
        return os._exit, (9,)


@pytest.mark.parametrize(
    ("function", "argument", "words", "number"),
    [
        (signal.raise_signal, signal.SIGKILL, "killed by SIGKILL", signal.SIGKILL),
        (signal.raise_signal, signal.SIGTERM, "killed by SIGTERM", signal.SIGTERM),
        (os._exit, 0, "exited with status 0", None),
        (id, Fatal(), "exited with status 9", None),
    ],
)
def test_worker_lost_says_how(function, argument, words, number):
    with Pool(1) as pool:
        error = pool.submit(function, argument).exception()
        assert pool.submit(abs, -1).result() == 1
    assert isinstance(error, WorkerLost)
    assert words in str(error)
    assert error.signal == number


@pytest.mark.parametrize("retries", [0, 2])
def test_a_death_in_a_batch_costs_one_task_and_repeats_no_other(mailbox, retries):
    ran = mailbox()
    with Pool(2, retries=retries) as pool:
        submitted = [pool.submit(record, ran, n, 1500) for n in range(2000)]
    assert submitted.pop(1500).exception().attempts == retries + 1
    assert [future.result() for future in submitted] == [*range(1500), *range(1501, 2000)]
    assert sorted(ran.rest()) == sorted([*range(2000), *[1500] * retries])


def test_with_enough_retries_every_task_survives_kills_at_random_moments(mailbox):
    born = mailbox()
    draw = random.Random(1)
    with Pool(3, retries=100, initializer=lambda: born.put(os.getpid())) as pool:
        results = pool.imap(str, range(60_000))
        for number, result in enumerate(results):
            assert result == str(number)
            if number % 4000 == 0 and number > 20_000:
                workers = born.rest()
                if workers:
                    os.kill(workers.pop(draw.randrange(len(workers))), signal.SIGKILL)
                for worker in workers:
                    born.put(worker)
    assert number == 59_999


def test_the_death_of_an_idle_worker_costs_nothing(processes):
    with Pool(1) as pool:
        for _ in range(3):
            worker = pool.submit(os.getpid).result()
            os.kill(worker, signal.SIGKILL)
            assert pool.submit(os.getpid).result() != worker
            assert processes.stat(worker) is None


def test_a_task_that_forks_and_returns_twice_has_one_outcome():
    def return_twice():
        if child := os.fork():
            os.waitpid(child, 0)
        return bool(child)

    with Pool(1) as pool:
        assert [pool.submit(return_twice).result() for _ in range(3)] == [True] * 3


def test_time_limits_kill_only_the_slow_task_and_are_not_retried(mailbox, processes):
    arrived = mailbox()
    with Pool(1, retries=3) as pool:
        slow, after = pool.schedule(hang, [arrived], timeout=0.1), pool.submit(abs, -1)
        assert isinstance(slow.exception(), TaskTimeout)
        assert after.result() == 1
        pids = arrived.rest()
        assert len(pids) <= 2
        processes.await_death(*pids)
    with Pool(1, task_timeout=0.05) as pool, pytest.raises(TaskTimeout):
        next(pool.map(hang, [arrived]))


def test_stop_ends_a_running_task_and_what_it_started(mailbox, processes):
    arrived = mailbox()
    with Pool(1, retries=3) as pool:
        running, queued, last = pool.submit(hang, arrived), pool.submit(hang, arrived), pool.submit(abs, -1)
        pids = arrived.take(2)
        pool.stop(queued)
        pool.stop(running)
        assert isinstance(running.exception(), TaskStopped)
        assert last.result() == 1
        assert queued.cancelled()
        processes.await_death(*pids)


def test_terminate(mailbox, processes):
    arrived = mailbox()
    with Pool(1) as pool:
        running, queued = pool.submit(hang, arrived), pool.submit(abs, -1)
        pids = arrived.take(2)
        pool.terminate()
        assert not any(map(processes.stat, pids))
    assert isinstance(running.exception(0), TaskStopped)
    assert queued.cancelled()


def test_the_keepers_death_fails_everything_and_leaves_no_orphan(mailbox, processes):
    arrived = mailbox()
    with Pool(1) as pool:
        keeper = pool.submit(os.getppid).result()
        submitted = [pool.submit(hang, arrived), pool.submit(abs, -1)]
        mapped = pool.map(abs, range(3))
        pids = arrived.take(2)
        os.kill(keeper, signal.SIGKILL)
        assert [type(future.exception()) for future in submitted] == [BrokenPool] * 2
        with pytest.raises(BrokenPool, match=r"keeper .* SIGKILL"):
            next(mapped)
        with pytest.raises(BrokenPool):
            pool.submit(abs, -1)
        processes.await_death(*pids)


def first_outcome(pool):
    """The pool may break before or after it has accepted the task."""
    return pool.submit(abs, -1).result()


def test_an_initializer_that_raises_breaks_the_pool_with_its_traceback():
    with Pool(2, initializer=lambda: 1 / 0) as pool, pytest.raises(BrokenPool, match="ZeroDivisionError") as caught:
        first_outcome(pool)
    assert "1 / 0" in str(caught.value.__cause__.__cause__)


def test_workers_that_die_at_start_are_forked_a_bounded_number_of_times(mailbox):
    born = mailbox()
    pool = Pool(1, initializer=lambda: (born.put(), os._exit(3)))
    with pool, pytest.raises(BrokenPool, match=r"died at start .* status 3"):
        first_outcome(pool)
    assert len(born.rest()) == 6


def refusing(real, calls_that_fail, error):
    calls = iter(range(10**6))

    def call(*args, **kwargs):
        if next(calls) in calls_that_fail:
            raise copy.copy(error)
        return real(*args, **kwargs)

    return call


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (os, "fork", OSError(errno.EAGAIN, "again")),
        (os, "pipe", OSError(errno.EMFILE, "too many")),
        (linux, "memory_descriptor", OSError(errno.EMFILE, "too many")),
        (linux, "process_descriptor", OSError(errno.ENOSYS, "old kernel")),
        (threading.Thread, "start", RuntimeError("can't start new thread")),
    ],
)
def test_passing_refusals_are_ridden_out(monkeypatch, owner, name, error):
    monkeypatch.setattr(owner, name, refusing(getattr(owner, name), {0, 2, 3}, error))
    with Pool(2, max_tasks=1) as pool:
        assert list(pool.imap(abs, range(6))) == list(range(6))


def test_the_pool_goes_on_with_fewer_workers_while_fork_fails(monkeypatch):
    monkeypatch.setattr(os, "fork", refusing(os.fork, range(2, 10**6), OSError(errno.EAGAIN, "again")))
    with Pool(4) as pool:
        done, _ = wait([pool.submit(os.getpid) for _ in range(200)])
        assert len({future.result() for future in done}) == 1


def test_no_worker_at_all_ends_in_a_clear_error(monkeypatch):
    monkeypatch.setattr(os, "fork", refusing(os.fork, range(1, 10**6), OSError(errno.ENOMEM, "memory")))
    with Pool(2) as pool, pytest.raises(BrokenPool, match="no worker can be started"):
        first_outcome(pool)
