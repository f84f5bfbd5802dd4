"""Where `ProcessPoolExecutor` differs from `Pool`, in order not to differ from the standard executor."""

import concurrent.futures
import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import BrokenExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest

from forkpool import Pool, ProcessPoolExecutor, TaskTimeout, WorkerLost

FORK = multiprocessing.get_context("fork")
state = {}


class NeedsTwo(Exception):
    def __init__(self, first, second):
        super().__init__(first)


def raise_unreadable():
    raise NeedsTwo(1, 2)


def look_up(key):
    return state.get(key)


def hang(arrived):
    arrived.put(subprocess.Popen(["sleep", "600"]).pid)
    threading.Event().wait()


def test_it_starts_at_its_first_task(monkeypatch, processes):
    def changing():
        monkeypatch.setitem(state, "stage", "first task")
        yield "stage"

    before = processes.children(os.getpid())
    with ProcessPoolExecutor(2, FORK) as executor:
        assert list(executor.map(abs, [])) == []
        assert processes.children(os.getpid()) == before
        assert list(executor.map(look_up, changing())) == ["first task"]
    with ProcessPoolExecutor(2, FORK) as unused:
        pass
    with pytest.raises(RuntimeError, match="after shutdown"):
        unused.submit(int)


def test_it_starts_fresh_workers_only_as_tasks_need_them(output):
    source = """
        import forkpool, multiprocessing
        def keep(given):
            global barrier
            barrier = given
        def meet(_): return barrier.wait()
        if __name__ == "__main__":
            context = multiprocessing.get_context("forkserver")
            with forkpool.ProcessPoolExecutor(8, context, keep, (context.Barrier(3),)) as executor:
                print([executor.submit(abs, -n).result() for n in range(3)], len(multiprocessing.active_children()))
                print(sorted(executor.map(meet, range(3))), len(multiprocessing.active_children()))
    """
    assert output(source) == "[0, 1, 2] 1\n[0, 1, 2] 3\n"


@pytest.mark.parametrize("call", [(os._exit, 1), (raise_unreadable,), (NeedsTwo, 1, 2), (id, NeedsTwo(1, 2))])
def test_what_would_break_the_standard_one_raises_its_error_and_costs_one_task(call):
    with ProcessPoolExecutor(1, FORK) as executor:
        assert isinstance(executor.submit(*call).exception(), BrokenProcessPool)
        assert executor.submit(abs, -1).result() == 1
    with Pool(1) as pool:
        error = pool.submit(*call).exception()
    assert error is not None
    assert not isinstance(error, BrokenExecutor)


def test_a_lost_task_still_says_how():
    with ProcessPoolExecutor(1, FORK) as executor:
        error = executor.submit(signal.raise_signal, signal.SIGKILL).exception()
    assert isinstance(error, WorkerLost)
    assert error.signal == signal.SIGKILL


def test_ending_its_workers_through_active_children_ends_it(mailbox, processes):
    arrived = mailbox()
    with ProcessPoolExecutor(2, FORK) as executor:
        submitted = [executor.submit(hang, arrived) for _ in range(4)]
        workers = multiprocessing.active_children()
        assert {worker.pid: worker for worker in workers} == executor._processes
        started = arrived.take(2)
        assert [worker.is_alive() for worker in workers] == [True, True]
        workers[0].terminate()
        assert multiprocessing.connection.wait([workers[0].sentinel])
        workers[0].join()
        assert workers[0].exitcode == -signal.SIGTERM
        assert all(isinstance(future.exception(), BrokenProcessPool) for future in submitted)
    assert multiprocessing.active_children() == []
    processes.await_death(*started)


def test_a_time_limit_ends_what_the_task_started(mailbox, processes):
    arrived = mailbox()
    with ProcessPoolExecutor(1, FORK) as executor:
        running = executor.submit(hang, arrived)
        started = arrived.get()
        executor.stop(running)
        assert running.exception()
        assert not processes.alive(started)
        assert isinstance(executor.schedule(signal.pause, timeout=0.01).exception(), TaskTimeout)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_what_a_task_leaves_running_outlasts_the_executor_but_not_the_program(script, processes, method):
    source = """
        import forkpool, multiprocessing, os, subprocess, sys
        def start():
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            return os.getppid(), subprocess.Popen(["sleep", "600"], **quiet).pid
        if __name__ == "__main__":
            for _ in range(2):
                with forkpool.ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as executor:
                    pids = executor.submit(start).result()
                print(*pids, flush=True)
            input()
    """
    owner = script(source, method)
    (first_keeper, first), second = [list(map(int, owner.stdout.readline().split())) for _ in range(2)]
    assert processes.alive(first)
    os.kill(first, signal.SIGKILL)
    processes.until(lambda: processes.stat(first_keeper) is None)
    assert processes.alive(second[1])
    assert owner.communicate("\n") == ("", "")
    processes.await_death(*second)


def test_a_future_has_room_for_the_programs_own_attributes(mailbox):
    release = mailbox()
    with ProcessPoolExecutor(1, FORK, release.get) as executor:
        future = executor.submit(abs, -1)
        future.function = future.arguments = future.watch = "the program's"
        release.put()
        assert (future.result(), future.function) == (1, "the program's")


def test_it_refuses_what_the_standard_one_refuses():
    with pytest.raises(ValueError, match="max_workers must be greater than 0"):
        ProcessPoolExecutor(0)
    with pytest.raises(ValueError, match="use max_tasks"):
        ProcessPoolExecutor(1, FORK, max_tasks_per_child=1)


def test_a_future_with_a_callback_is_finished_by_the_thread_that_runs_it(mailbox):
    release, proceed, entered = mailbox(), threading.Event(), threading.Event()
    with ProcessPoolExecutor(1, FORK, release.get) as executor:
        first, second, plain = [executor.submit(abs, -number) for number in range(3)]
        first.add_done_callback(lambda _: (entered.set(), proceed.wait()))
        second.add_done_callback(id)
        release.put()
        entered.wait()
        assert plain.result() == 2
        done_before_its_callback_could_run = second.done()
        proceed.set()
    assert (done_before_its_callback_could_run, second.result()) == (False, 1)


def test_one_that_has_not_started_may_be_used_by_a_fork(output):
    source = """
        import forkpool, multiprocessing
        fork = multiprocessing.get_context("fork")
        executor = forkpool.ProcessPoolExecutor(1, fork)
        def use():
            print(executor.submit(abs, -1).result())
        child = fork.Process(target=use)
        child.start()
        child.join()
        use()
    """
    assert output(source) == "1\n1\n"


def test_it_starts_a_fresh_worker_for_each_large_task_without_waiting_for_the_first(output):
    source = """
        import forkpool, multiprocessing
        def meet(barrier): barrier.wait()
        if __name__ == "__main__":
            context = multiprocessing.get_context("forkserver")
            with forkpool.ProcessPoolExecutor(3, context, meet, (context.Barrier(3),)) as executor:
                print(*executor.map(len, [bytearray(1 << 20)] * 3))
    """
    assert output(source).split() == [str(1 << 20)] * 3


def test_it_starts_while_a_thread_reads_stdin(script):
    owner = script("""
        import forkpool, multiprocessing, os, sys, threading, time
        reader = threading.Thread(target=sys.stdin.readline, daemon=True)
        reader.start()
        while "read" not in open(f"/proc/self/task/{reader.native_id}/wchan").read() and time.process_time() < 1:
            pass
        with forkpool.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
            print(executor.submit(abs, -1).result(60), flush=True)
        os._exit(0)
    """)
    assert owner.stdout.readline() == "1\n"


@pytest.mark.parametrize("through", ["submit", "map"])
def test_one_more_task_than_it_has_workers_is_past_cancelling(mailbox, through):
    release, ran = mailbox(), mailbox()
    with ProcessPoolExecutor(2, FORK, release.get) as executor:
        if through == "map":
            executor.map(ran.put, range(9))
        else:
            for number in range(9):
                executor.submit(ran.put, number)
        executor.shutdown(wait=False, cancel_futures=True)
        turned = threading.Event()
        executor._dispatcher.request(lambda: executor._dispatcher.request(turned.set))
        turned.wait()
        release.put(0, 0)
    assert sorted(ran.rest()) == [0, 1, 2]


def test_the_tasks_just_after_one_that_ended_a_map_still_run(mailbox):
    ran = mailbox()
    with ProcessPoolExecutor(1, FORK) as executor, pytest.raises(ZeroDivisionError):
        next(executor.map(lambda number: ran.put(number) or 1 / number, range(3)))
    assert ran.rest() == [0, 1, 2]


def test_it_is_an_instance_of_the_standard_class_and_runs_none_of_its_code():
    standard = concurrent.futures.ProcessPoolExecutor
    assert issubclass(ProcessPoolExecutor, standard)
    assert {name for name in vars(standard) if not name.startswith("_")} <= vars(Pool).keys()


def test_a_subclass_may_use_ordinary_names_for_its_own_attributes():
    names = ("workers", "_open", "_accept", "_append", "_start", "_lifetime")

    class Mine(ProcessPoolExecutor):
        def __init__(self):
            super().__init__(1, FORK)
            assert self.workers == 1
            for name in names:
                setattr(self, name, "mine")

    with Mine() as executor:
        assert (executor.submit(abs, -1).result(), list(executor.map(abs, [-2]))) == (1, [2])
        assert {getattr(executor, name) for name in names} == {"mine"}


def test_a_list_of_initargs_is_read_at_the_start():
    arguments = []
    with ProcessPoolExecutor(1, FORK, state.update, arguments) as executor:
        arguments.append({"stage": "late"})
        assert executor.submit(look_up, "stage").result() == "late"


def test_what_the_program_and_every_initializer_close_is_closed_and_workers_can_still_be_replaced():
    ours, theirs = socket.socketpair()
    with ours, ProcessPoolExecutor(2, FORK, theirs.close) as executor:
        executor.submit(int).result()
        theirs.close()
        assert multiprocessing.connection.wait([ours], 60)
        assert ours.recv(1) == b""
        executor.resize(1)
        assert isinstance(executor.submit(os._exit, 1).exception(), WorkerLost)
        assert executor.submit(abs, -1).result() == 1


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_treat_sigchld_as_the_standard_ones_do(output, method):
    assert output(f"""
        import concurrent.futures, multiprocessing, signal, forkpool
        if __name__ == "__main__":
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            for module in (concurrent.futures, forkpool):
                with module.ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as executor:
                    print(executor.submit(signal.getsignal, signal.SIGCHLD).result().name)
    """).split() == ["SIG_IGN", "SIG_IGN"]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_worker_that_starts_on_demand_sees_the_program_as_it_was_at_that_submit(output, method):
    assert output(f"""
        import multiprocessing, os, forkpool
        def keep(barrier):
            global both
            both = barrier
        def folder():
            both.wait(60)
            return os.getcwd()
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            os.chdir("/")
            with forkpool.ProcessPoolExecutor(3, context, keep, (context.Barrier(2),)) as executor:
                executor.submit(int).result()
                os.chdir("/usr")
                futures = [executor.submit(folder) for _ in range(2)]
                os.chdir("/dev")
                print(*sorted(future.result() for future in futures))
    """).split() == ["/", "/usr"]
