"""Values that are large, awkward, or impossible to send."""

import dataclasses
import functools
import operator
import os
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import pytest

from forkpool import Pool
from forkpool.transport.pickling import Codec
from forkpool.transport.stateless import is_stateless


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


class Tally:
    def __init__(self):
        self.count = 0

    def __call__(self, _):
        self.count += 1
        return self.count


def closure_that_rebinds():
    count = 0

    def step(_):
        nonlocal count
        count += 1
        return count

    return step


def closure_that_holds():
    seen = []
    return lambda value: seen.append(value) or len(seen)


def function_with_a_default():
    return lambda value, seen=[]: seen.append(value) or len(seen)


@pytest.mark.parametrize(
    "function",
    [
        Tally(),
        Tally().__call__,
        functools.partial(Tally.__call__, Tally()),
        closure_that_rebinds(),
        closure_that_holds(),
        function_with_a_default(),
        functools.partial(lambda held, _: held.pop(), [1]),
    ],
)
def test_no_task_sees_what_another_did_to_its_callable(function):
    with Pool(1) as pool:
        assert set(pool.map(function, range(200))) == set(pool.imap(function, range(200))) == {1}
        assert {future.result() for future in [pool.submit(function, n) for n in range(200)]} == {1}


def test_what_has_no_state_is_shared():
    offset = 3
    for function in (echo, str.upper, functools.partial(pow, 2), lambda x: os.getpid() + x + offset, Tally):
        assert is_stateless(function, Codec().by_name)
    assert not is_stateless([].append, Codec().by_name)


class Noted:
    """Tells each time that it is pickled."""

    def __init__(self, pickled):
        self.pickled, self.value = pickled, "as submitted"

    def __reduce__(self):
        value = self.value
        self.pickled.put()
        return str, (value,)


@pytest.mark.parametrize("through", ["submit", "map"])
def test_queued_tasks_are_captured_before_any_worker_is_free(mailbox, through):
    release, pickled = mailbox(), mailbox()
    values = [Noted(pickled) for _ in range(3)]
    with Pool(1, initializer=release.get) as pool:
        results = pool.map(echo, values) if through == "map" else [pool.submit(echo, value) for value in values]
        pickled.take(3)
        for value in values:
            value.value = "changed"
        release.put()
        assert [result if through == "map" else result.result() for result in results] == ["as submitted"] * 3
    assert pickled.rest() == []


def test_a_task_that_is_taken_back_or_retried_keeps_the_value_that_it_was_sent_with(mailbox):
    pickled, fuse = mailbox(), mailbox()

    def die_once(value):
        return os._exit(1) if fuse.rest() else value

    with Pool(1, retries=1) as pool:
        list(pool.map(echo, range(5000)))
        fuse.put()
        submitted = [pool.submit(die_once, Noted(pickled)) for _ in range(50)]
        assert {future.result() for future in submitted} == {"as submitted"}
    assert len(pickled.rest()) == 50


def test_a_connection_arrives_as_itself_also_in_a_retry_and_no_copy_stays_open(output):
    source = """
        import forkpool, multiprocessing, os
        def answer(end, _):
            if not os.path.exists("died"):
                open("died", "w").close()
                os._exit(1)
            end.send("hello")
        with forkpool.Pool(1, retries=1) as pool:
            pool.submit(int).result()
            ours, theirs = multiprocessing.Pipe()
            pool.submit(answer, theirs, lambda: "only cloudpickle can send this").result()
            theirs.close()
            print(ours.recv(), ours.poll(60))
            try:
                ours.recv()
            except EOFError:
                print("end")
    """
    assert output(source) == "hello True\nend\n"


def test_a_reducer_that_a_library_registers_is_used_both_ways(monkeypatch):
    monkeypatch.setitem(ForkingPickler._extra_reducers, Tally, lambda _: (str, ("reduced",)))
    with Pool(1) as pool:
        assert pool.submit(echo, Tally()).result() == pool.submit(Tally).result() == "reduced"


@pytest.mark.parametrize("limit", [4096, 1 << 20])
@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_values_of_any_size_pass_under_a_file_size_limit(output, limit, method):
    source = f"""
        import forkpool, functools, multiprocessing, operator, resource, sys
        if __name__ == "__main__":
            sys.dont_write_bytecode = True
            resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
            values = [bytes([n]) * size for n, size in enumerate([1, 3000, {limit}, 40 * {limit}, 2])]
            with forkpool.Pool(1, multiprocessing.get_context({method!r}), len, values[3:4]) as pool:
                assert [pool.submit(bytes, value).result() for value in values] == values
                assert list(pool.map(bytes, values * 3)) == values * 3
                assert list(pool.map(functools.partial(operator.getitem, values[3]), [0, 1])) == [3, 3]
                print(sum(pool.imap(abs, range(5000))))
    """
    assert output(source) == f"{sum(range(5000))}\n"


def test_what_a_finished_task_printed_survives_a_later_kill(output):
    source = """
        import forkpool, signal, sys
        with forkpool.Pool(1) as pool:
            for number in range(50):
                pool.submit(print, number, end=" ")
            pool.submit(signal.raise_signal, signal.SIGKILL)
    """
    assert output(source).split() == list(map(str, range(50)))


def wait_if_told(descriptor):
    return descriptor and len(os.read(descriptor, 8))


def test_calls_that_share_a_pickle_survive_being_taken_back(mailbox):
    release = mailbox()
    with Pool(2) as pool:
        submitted = [pool.submit(wait_if_told, release.reader if n == 3000 else 0) for n in range(6000)]
        slow = submitted.pop(3000)
        assert {future.result() for future in submitted} == {0}
        release.put()
        assert slow.result() == 8
