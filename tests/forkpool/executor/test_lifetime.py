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


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_context_that_does_not_fork_gives_workers_a_fresh_interpreter(program, tmp_path, method):
    script = tmp_path / "script.py"
    script.write_text(f"""
import forkpool, multiprocessing
origin = "import"
class Answer: pass
def keep(given):
    global queue
    queue = given
def ask():
    queue.put(origin)
    return Answer()
if __name__ == "__main__":
    origin = "owner"
    context = multiprocessing.get_context({method!r})
    queue = context.Queue()
    with forkpool.Pool(2, context, keep, (queue,)) as pool:
        print(type(pool.submit(ask).result()) is Answer, queue.get(), pool.submit(lambda: origin).result())
""")
    owner = program(f"import os, sys; os.execv(sys.executable, [sys.executable, {str(script)!r}])")
    assert owner.communicate() == ("True import owner\n", "")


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
