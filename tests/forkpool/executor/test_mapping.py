"""`map` and `imap`."""

import itertools
import os
import queue
import signal
import threading
import weakref
from concurrent.futures import TimeoutError

import pytest

from forkpool import Pool, WorkerLost


def outcomes(results):
    while True:
        try:
            yield next(results)
        except StopIteration:
            return
        except Exception as error:
            yield type(error)


def die_at_700(number):
    if number == 700:
        os.kill(os.getpid(), signal.SIGKILL)
    return number


@pytest.mark.parametrize("method", ["map", "imap"])
@pytest.mark.parametrize("chunksize", [1, 7])
def test_order_for_each_kind_of_input(method, chunksize):
    with Pool(3) as pool:
        run = getattr(pool, method)
        for items in (range(5000), list(range(5000)), iter(range(5000))):
            assert list(run(str, items, chunksize=chunksize)) == list(map(str, range(5000)))
        assert list(run(pow, range(50), itertools.repeat(2), chunksize=chunksize)) == [n * n for n in range(50)]
        assert list(run(str, [], chunksize=chunksize)) == []


def test_map_is_eager_and_its_results_outlast_the_pool(mailbox):
    ran = mailbox()
    with Pool(2) as pool:
        pool.map(ran.put, range(100))
        kept = pool.map(abs, range(100))
    assert sorted(ran.rest()) == list(range(100))
    assert list(kept) == list(range(100))


def test_map_ends_at_an_exception_and_imap_goes_on():
    with Pool(2) as pool:
        assert list(outcomes(pool.map(int, "1x3"))) == [1, ValueError]
        assert list(outcomes(pool.imap(int, "1x3"))) == [1, ValueError, 3]


def test_map_times_out(mailbox):
    release = mailbox()
    with Pool(1) as pool:
        with pytest.raises(TimeoutError):
            next(pool.map(lambda _: release.get(), [1], timeout=0.01))
        release.put()


def test_a_death_costs_one_item_or_one_explicit_chunk():
    with Pool(2) as pool:
        assert list(outcomes(pool.imap(die_at_700, range(2000)))) == [*range(700), WorkerLost, *range(701, 2000)]
        chunked = pool.imap(die_at_700, range(2000), chunksize=10)
        assert list(outcomes(chunked)) == [*range(700), WorkerLost, *range(710, 2000)]


def test_unordered_results_pass_a_slow_one(mailbox):
    release = mailbox()
    with Pool(2) as pool:
        results = pool.imap(lambda n: release.get() if n == 500 else n, range(1000), ordered=False)
        assert sorted(itertools.islice(results, 999)) == [*range(500), *range(501, 1000)]
        release.put(500)
        assert list(results) == [500]


@pytest.mark.parametrize(("buffersize", "bound"), [(5, 5), (None, 20_000)])
def test_endless_input_is_read_only_a_bounded_way_ahead(buffersize, bound):
    read = 0

    def endless():
        nonlocal read
        while True:
            read += 1
            yield read

    with Pool(2) as pool:
        results = pool.imap(abs, endless(), buffersize=buffersize)
        for number in itertools.islice(results, 10 * bound):
            assert read <= number + bound
        results.close()


def test_input_may_wait_for_results():
    feedback = queue.SimpleQueue()
    feedback.put(0)
    with Pool(2) as pool:
        for number in pool.imap(lambda n: n + 1, iter(feedback.get, 200)):
            feedback.put(number)
    assert number == 200


@pytest.mark.parametrize("chunksize", [1, 2])
def test_an_exception_from_the_input_follows_the_results_before_it(chunksize):
    with Pool(2) as pool:
        results = pool.imap(abs, map(int, "123x5"), chunksize=chunksize)
        assert list(outcomes(results)) == [1, 2, 3, ValueError]


def test_an_unfinished_imap_does_not_hold_up_shutdown_and_says_that_it_was_cut_short():
    with Pool(2) as pool:
        results = pool.imap(abs, itertools.count())
        assert next(results) == 0
    *values, last = outcomes(results)
    assert (values, last) == (list(range(1, len(values) + 1)), RuntimeError)


def test_an_endless_imap_takes_turns_with_submit():
    with Pool(1) as pool:
        results = pool.imap(abs, itertools.count())
        assert next(results) == 0
        assert pool.submit(abs, -1).result() == 1


class Result:
    def __init__(self, _):
        pass


@pytest.mark.parametrize("options", [{}, {"chunksize": 4}, {"buffersize": 3}])
@pytest.mark.parametrize("method", ["map", "imap"])
def test_a_result_is_let_go_once_it_is_yielded(processes, method, options):
    with Pool(1) as pool:
        results = getattr(pool, method)(Result, range(40), **options)
        for _ in range(40):
            reference = weakref.ref(next(results))
            processes.until(lambda reference=reference: reference() is None)


def test_map_with_a_buffer_reads_on_the_callers_thread_as_results_are_asked_for():
    readers = []
    with Pool(2) as pool:
        results = pool.map(abs, (readers.append(threading.get_ident()) or n for n in itertools.count()), buffersize=3)
        assert len(readers) == 3
        assert list(itertools.islice(results, 5)) == [0, 1, 2, 3, 4]
    assert readers == [threading.get_ident()] * 8


def test_what_map_read_before_its_input_raised_still_runs(mailbox):
    ran = mailbox()
    with Pool(1) as pool, pytest.raises(ValueError, match="invalid literal"):
        pool.map(ran.put, map(int, "12x"))
    assert ran.rest() == [1, 2]


def test_map_goes_through_a_replaced_submit():
    class Counting(Pool):
        calls = 0

        def submit(self, *args, **kwargs):
            self.calls += 1
            return super().submit(*args, **kwargs)

    with Counting(1) as pool:
        assert list(pool.map(pow, range(6), range(6), chunksize=2)) == list(map(pow, range(6), range(6), strict=False))
    assert pool.calls == 3


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: {"rows": [data]}], ids=["bare", "nested"])
def test_imap_reads_less_far_ahead_when_inputs_suddenly_grow(wrap):
    small, large, ahead = 20_000, 400, []

    def inputs():
        yield from itertools.repeat(b"", small)
        for number in range(large):
            ahead.append(number - max(0, consumed - small))
            yield wrap(bytes(1 << 20))

    consumed = 0
    with Pool(2) as pool:
        for _ in pool.imap(len, inputs()):
            consumed += 1
    assert consumed == small + large
    assert max(ahead) < 80


@pytest.mark.parametrize("ordered", [True, False])
def test_imap_pauses_when_results_suddenly_grow_and_goes_on_as_they_are_consumed(mailbox, processes, ordered):
    ran, small, large = mailbox(), 20_000, 300

    def grow(number):
        return b"" if number < small else ran.put() or bytes(1 << 20)

    with Pool(2) as pool:
        results = pool.imap(grow, range(small + large), ordered=ordered)
        count = sum(1 for _ in itertools.takewhile(lambda result: not result, results)) + 1
        processes.until(lambda: results._stream.paused and not pool._dispatcher.workers.busy())
        assert len(ran.rest()) < 80
        assert count + sum(1 for _ in results) == small + large
