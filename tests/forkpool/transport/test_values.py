"""Values that are large, awkward, or impossible to send."""

import dataclasses
import functools
import operator
import os
import pickle
import threading

import pytest

from forkpool import Pool


def echo(value):
    return value


def refuse():
    raise ValueError("cannot be rebuilt")


class WillNotUnpickle:
    def __reduce__(self):
        return refuse, ()


class NeedsTwo(Exception):
    def __init__(self, first, second):
        super().__init__(first)


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    pass


def throw(make):
    raise make()


@pytest.mark.parametrize(
    ("function", "argument", "kind"),
    [
        (echo, threading.Lock(), TypeError),
        (echo, WillNotUnpickle(), ValueError),
        (lambda _: threading.Lock(), None, TypeError),
        (lambda _: WillNotUnpickle(), None, ValueError),
        (threading.Lock().acquire, False, TypeError),
        (throw, lambda: Exception(threading.Lock()), TypeError),
        (throw, lambda: NeedsTwo(1, 2), pickle.UnpicklingError),
        (throw, Frozen, Frozen),
    ],
)
def test_a_bad_value_fails_only_its_own_task(function, argument, kind):
    with Pool(1) as pool:
        worker = pool.submit(os.getpid).result()
        assert type(pool.submit(function, argument).exception()) is kind
        submitted = [pool.submit(function, argument) if n == 900 else pool.submit(echo, n) for n in range(1000)]
        assert type(submitted.pop(900).exception()) is kind
        assert [future.result() for future in submitted] == [*range(900), *range(901, 1000)]
        assert pool.submit(os.getpid).result() == worker


def test_sizes_on_both_sides_of_every_limit():
    sizes = [0, 1, *(2**power + step for power in (15, 16, 20) for step in (-40, 0, 40)), 70 << 20, 3]
    with Pool(1) as pool:
        for size in sizes:
            value = os.urandom(min(size, 4096)).ljust(size, b"x")
            assert pool.submit(echo, value).result() == value
    with Pool(1) as pool:  # the worker grows the memory this time
        assert [len(result) for result in pool.map(bytes, sizes)] == sizes


def test_a_function_that_outgrows_the_memory():
    with Pool(1) as pool:
        assert list(pool.map(functools.partial(operator.getitem, b"a" * (65 << 20)), [0])) == [ord("a")]


def test_large_results_in_the_middle_of_a_batch():
    sizes = [1] * 3000 + [1 << 20] * 20 + [1] * 100
    with Pool(2) as pool:
        assert [len(result) for result in pool.map(bytes, sizes)] == sizes
        assert list(pool.map(len, map(bytes, sizes))) == sizes


def test_memory_for_large_values_is_given_back_when_idle(processes):
    def shared_kilobytes():
        with open(f"/proc/{worker}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("RssShmem"))

    with Pool(1) as pool:
        worker = pool.submit(os.getpid).result()
        assert len(pool.submit(echo, bytes(16 << 20)).result()) == 16 << 20
        processes.until(lambda: shared_kilobytes() < 4096)


def test_closures_and_local_classes():
    class Point:
        x = 3

    factor = 5
    with Pool(1) as pool:
        assert pool.submit(lambda point: point.x * factor, Point()).result() == 15
        assert type(pool.submit(Point).result()) is Point


def test_definitions_in_main_before_and_after_the_pool_started(program):
    process = program("""
        import forkpool, threading
        lock = threading.Lock()
        def early():
            with lock:
                return "early"
        def changed(): return "old"
        with forkpool.Pool(1) as pool:
            print(pool.submit(changed).result())
            def changed(): return "new " + early()
            class Late: pass
            print(pool.submit(changed).result(), type(pool.submit(list, [Late()]).result()[0]) is Late)
    """)
    assert process.communicate() == ("old\nnew early True\n", "")
