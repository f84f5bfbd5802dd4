"""Whole programs: how the owner ends, and hosts with habits of their own."""

import os
import signal

import pytest

BUSY = """
    import forkpool, os, subprocess, sys, time
    def start_things():
        child = subprocess.Popen(["sleep", "600"]).pid
        daemon = subprocess.check_output("setsid sleep 600 >/dev/null & echo $!", shell=True)
        print(os.getppid(), os.getpid(), child, int(daemon), flush=True)
        time.sleep(600)
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_nothing_outlives_a_killed_owner(program, processes, send, number):
    owner = program(BUSY + "    forkpool.Pool(2).submit(start_things).result()")
    pids = map(int, owner.stdout.readline().split())
    send(owner.pid, number)
    assert owner.wait() == -number
    processes.await_death(*pids)


@pytest.mark.parametrize(
    "waiting",
    [
        "with forkpool.Pool(2) as pool: pool.submit(start_things).result()",
        "with forkpool.Pool(2) as pool: pool.submit(start_things)",
        "pool = forkpool.Pool(2); pool.submit(start_things).result()",
    ],
)
def test_ctrl_c_stops_everything_with_one_traceback(program, processes, waiting):
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    owner = program(f"{BUSY}    {handler}\n    {waiting}")
    pids = list(map(int, owner.stdout.readline().split()))
    processes.until(lambda: processes.stat(owner.pid)[0] == "S")
    os.killpg(owner.pid, signal.SIGINT)
    _, errors = owner.communicate()
    assert errors.count("Traceback") == 1
    assert errors.endswith("KeyboardInterrupt\n")
    processes.await_death(*pids)


@pytest.mark.parametrize("ending", ["pass", "raise SystemExit(3)"])
def test_exit_without_shutdown_finishes_the_tasks_and_prints_nothing_twice(program, ending):
    owner = program(f"""
        import forkpool
        print("before")
        pool = forkpool.Pool(1)
        for number in range(3):
            pool.submit(print, number)
        {ending}
    """)
    assert owner.communicate() == ("before\n0\n1\n2\n", "")


@pytest.mark.parametrize(
    "habit",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "threading.Thread(target=reap_all, daemon=True).start()",
    ],
)
def test_a_host_that_takes_exit_statuses(program, habit):
    owner = program(f"""
        import contextlib, forkpool, os, signal, threading, time
        def reap_all():
            while True:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(-1, 0)
                time.sleep(0.001)
        {habit}
        with forkpool.Pool(2) as pool:
            print(pool.submit(os._exit, 7).exception().exitcode, pool.submit(os.system, "exit 1").result())
    """)
    assert owner.communicate() == ("7 256\n", "")


def test_the_pool_outlives_the_thread_that_made_it_and_is_refused_to_a_fork(program):
    owner = program("""
        import forkpool, os, sys, threading, warnings
        warnings.simplefilter("ignore")
        made = []
        thread = threading.Thread(target=lambda: made.append(forkpool.Pool(1)))
        thread.start()
        thread.join()
        with made[0] as pool:
            if not os.fork():
                try:
                    pool.submit(abs, 1)
                except RuntimeError as error:
                    sys.exit(print(error))
            os.wait()
            print(pool.submit(abs, -1).result())
    """)
    assert owner.communicate() == ("a pool can be used only by the process that made it\n1\n", "")


def test_signal_handlers_may_raise_or_use_the_pool_at_any_moment(program):
    owner = program("""
        import forkpool, random, signal
        class Interrupted(Exception): pass
        def interrupt(*_):
            if random.random() < 0.5:
                assert pool.submit(abs, -7).result() == 7
            raise Interrupted
        def round_trips(futures):
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 3e-4))
            while futures[0].result() == 1:
                futures[0] = pool.submit(abs, -1)
        signal.signal(signal.SIGALRM, interrupt)
        with forkpool.Pool(1) as pool:
            for _ in range(1000):
                futures = [pool.submit(abs, -1)]
                try:
                    round_trips(futures)
                except Interrupted:
                    pass
                assert futures[0].result() == 1
        print("done")
    """)
    assert owner.communicate(timeout=120) == ("done\n", "")


def test_a_python_that_was_built_without_the_newer_system_calls(program):
    owner = program("""
        import os, signal
        for module, name in ((os, "memfd_create"), (os, "pidfd_open"), (signal, "pidfd_send_signal")):
            vars(module).pop(name, None)
        import forkpool
        with forkpool.Pool(1) as pool:
            print(pool.submit(abs, -1).result())
    """)
    assert owner.communicate() == ("1\n", "")


CLASSES = ["Pool", "ProcessPoolExecutor"]


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("within_process", [False, True])
def test_accepted_tasks_finish_before_the_programs_exit_hooks(output, name, within_process):
    source = f"""
        import atexit, forkpool, multiprocessing, multiprocessing.util, time
        results = []
        def main():
            global pool
            pool = forkpool.{name}(1, multiprocessing.get_context("fork"))
            for _ in range(3):
                pool.submit(time.sleep, 0.02).add_done_callback(results.append)
            report = lambda: print(len(results), flush=True)
            multiprocessing.util.Finalize(None, report, exitpriority=0) if {within_process} else atexit.register(report)
        multiprocessing.get_context("fork").Process(target=main).start() if {within_process} else main()
    """
    assert output(source) == "3\n"


def test_a_pool_serves_a_thread_that_outlives_the_main_one_and_the_executor_refuses_it(output):
    source = """
        import forkpool, multiprocessing, threading
        fork = multiprocessing.get_context("fork")
        pool, executor = forkpool.Pool(1), forkpool.ProcessPoolExecutor(1, fork)
        def late():
            threading.main_thread().join()
            print(pool.submit(abs, -1).result())
            try:
                executor.submit(int)
            except RuntimeError as error:
                print(error)
        threading.Thread(target=late).start()
    """
    assert output(source) == "1\ncannot schedule new futures after interpreter shutdown\n"


CLEANS_UP = """
    import forkpool, multiprocessing, os, signal, sys, threading, time
    def task(habit):
        if habit == "handles":
            signal.signal(signal.SIGTERM, lambda *_: print("handler") or sys.exit())
        elif habit == "ignores":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            print(os.getpid(), flush=True)
            os.write(started, b"x")
            for _ in range(60_000):
                time.sleep(0.01)
        finally:
            time.sleep(0.05)  # a second signal would land here
            print("finally")
    wait, started = os.pipe()
    pool = getattr(forkpool, sys.argv[1])(1, multiprocessing.get_context("fork"))
"""


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_lets_a_task_clean_up(script, processes, name, send):
    owner = script(CLEANS_UP + "    with pool: pool.submit(task, None).result()", name)
    worker = int(owner.stdout.readline())
    send(owner.pid, signal.SIGINT)
    printed, errors = owner.communicate()
    assert printed == "finally\n"
    assert errors.endswith("KeyboardInterrupt\n")
    processes.await_death(worker)


@pytest.mark.parametrize(
    ("habit", "lines"), [(None, ["finally"]), ("handles", ["handler", "finally"]), ("ignores", [])]
)
def test_terminate_workers_lets_a_task_clean_up_but_not_stay(output, habit, lines):
    ending = f"""
    running, *_, queued = [pool.submit(task, {habit!r}) for _ in range(4)]
    os.read(wait, 1)
    pool.terminate_workers()
    error = running.exception(0)
    from concurrent.futures.process import BrokenProcessPool
    print(isinstance(error, forkpool.TaskStopped) and isinstance(error, BrokenProcessPool) and queued.cancelled())
    """
    assert output(CLEANS_UP + ending, "ProcessPoolExecutor").split()[1:] == [*lines, "True"]


def test_a_program_that_catches_ctrl_c_finds_its_running_task_interrupted_and_goes_on(script):
    ending = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pool.submit(int).result()
    signal.signal(signal.SIGINT, lambda *_: None)
    print(repr(pool.submit(task, None).exception()), pool.submit(abs, -1).result())
    """
    owner = script(CLEANS_UP + ending, "ProcessPoolExecutor")
    owner.stdout.readline()
    os.killpg(owner.pid, signal.SIGINT)
    assert owner.communicate() == ("finally\nKeyboardInterrupt() 1\n", "")
