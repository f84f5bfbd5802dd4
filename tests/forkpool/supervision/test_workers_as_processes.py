"""How a worker starts and leaves, under each start method."""

import os
import subprocess
import sys

import pytest

METHODS = ["fork", "forkserver", "spawn"]


@pytest.mark.parametrize("method", METHODS)
def test_a_pool_follows_the_start_method_and_sends_what_its_workers_lack(output, method):
    source = """
        import forkpool, multiprocessing, sys
        origin = "import"
        class Answer: pass
        def keep(given):
            global queue
            queue = given
        def ask():
            queue.put(origin)
            return Answer()
        if __name__ == "__main__":
            def guarded(): return "guarded"
            origin = "owner"
            multiprocessing.set_start_method(sys.argv[1])
            queue = multiprocessing.Queue()
            with forkpool.Pool(2, initializer=keep, initargs=(queue,)) as pool:
                print(type(pool.submit(ask).result()) is Answer, queue.get(), pool.submit(guarded).result())
    """
    assert output(source, method) == f"True {'owner' if method == 'fork' else 'import'} guarded\n"


@pytest.mark.parametrize("method", METHODS)
def test_each_worker_has_its_own_name_and_random_numbers(output, method):
    source = """
        import forkpool, multiprocessing, numpy.random, random, sys
        def draw(_):
            return multiprocessing.current_process().name, random.random(), numpy.random.random()
        if __name__ == "__main__":
            with forkpool.Pool(1, multiprocessing.get_context(sys.argv[1]), max_tasks=1) as pool:
                names, *numbers = zip(*pool.map(draw, range(2)))
            print(*[name.rpartition("-")[2] for name in names], *[len(set(drawn)) for drawn in numbers])
    """
    assert output(source, method) == "1 2 2 2\n"


def test_spawned_workers_share_no_interpreter_and_a_replacement_sees_the_present(output):
    source = """
        import forkpool, os
        token = os.urandom(8)
        def look(): return token, hash("text"), os.environ.get("STAGE")
        if __name__ == "__main__":
            os.environ.pop("PYTHONHASHSEED", None)
            with forkpool.ProcessPoolExecutor(1, max_tasks_per_child=2) as executor:
                first = executor.submit(look).result()
                os.environ["STAGE"] = "later"
                second, third = [executor.submit(look).result() for _ in range(2)]
            print(first == second, first[0] != third[0], first[1] != third[1], third[2])
    """
    assert output(source) == "True True True later\n"


def test_a_main_module_without_its_guard_breaks_the_pool_at_once(script):
    owner = script("""
        import forkpool, multiprocessing
        print("imported", flush=True)
        forkpool.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")).submit(int).result()
    """)
    printed, errors = owner.communicate()
    assert printed == "imported\n" * 2
    assert "bootstrapping phase" in errors
    assert "BrokenPool: a worker could not import the main module" in errors


@pytest.mark.parametrize("method", METHODS)
def test_a_worker_that_leaves_finishes_all_that_it_began(output, method):
    source = """
        import atexit, forkpool, multiprocessing, os, sys, threading
        def note(name): open(name + ".done", "w").close()
        def after_main(name): threading.main_thread().join(); note(name)
        def begin(queue):
            atexit.register(note, "hook")
            threading.Thread(target=after_main, args=("thread",)).start()
            multiprocessing.get_context("fork").Process(target=note, args=("process",)).start()
            for _ in range(200):
                queue.put(bytes(1000))
        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            queue = context.Queue()
            pool = forkpool.Pool(1, context, begin, (queue,))
            pool.submit(int).result()
            pool.shutdown(wait=False)
            print(len([queue.get() for _ in range(200)]))
            pool.shutdown()
            print(*sorted(name for name in os.listdir() if name.endswith(".done")))
    """
    assert output(source, method) == "200\nhook.done process.done thread.done\n"


def test_no_deadline_cuts_off_a_worker_that_is_leaving(output):
    source = """
        import atexit, forkpool, os, time
        from forkpool.supervision import seats
        leaving, release = os.pipe(), os.pipe()
        def linger():
            os.write(leaving[1], b"x")
            os.read(release[0], 1)
            print("left")
        pool = forkpool.Pool(1, initializer=atexit.register, initargs=(linger,))
        pool.shutdown(wait=False)
        os.read(leaving[0], 1)
        seats.monotonic = lambda: time.monotonic() + 3600
        for _ in range(3):
            turned = os.pipe()
            pool._dispatcher.request(lambda: os.write(turned[1], b"x"))
            os.read(turned[0], 1)
        os.write(release[1], b"x")
    """
    assert output(source) == "left\n"


def test_a_worker_leaves_stdin_alone_and_a_breakpoint_in_it_ends_as_in_any_child(script):
    owner = script("""
        import forkpool, os, sys
        def pause():
            os.environ.pop("PYTHONBREAKPOINT", None)
            sys.stdout = open(os.devnull, "w")
            breakpoint()
            return "went on"
        with forkpool.Pool(1) as pool:
            print(repr(pool.submit(input).exception()), type(pool.submit(pause).exception()).__name__, input())
    """)
    printed, errors = owner.communicate("line\n")
    assert (printed.split()[-1], errors) == ("line", "")
    assert printed.startswith("EOFError")
    assert printed.split()[-2] in ("BdbQuit", "SystemExit")


@pytest.mark.parametrize("method", METHODS)
def test_coverage_sees_what_workers_run(tmp_path, method):
    (tmp_path / ".coveragerc").write_text("[run]\nconcurrency = multiprocessing\nparallel = true\ninclude = app.py")
    (tmp_path / "app.py").write_text(
        "import forkpool, multiprocessing\n"
        "def task():\n"
        "    return 1\n"
        "if __name__ == '__main__':\n"
        f"    forkpool.Pool(1, multiprocessing.get_context({method!r})).submit(task).result()\n"
    )
    subprocess.run([sys.executable, "-m", "coverage", "run", "app.py"], cwd=tmp_path, check=True)
    import coverage

    lines = set()
    for path in tmp_path.glob(".coverage.*"):
        data = coverage.CoverageData(path)
        data.read()
        lines.update(*map(data.lines, data.measured_files()))
        data.close(force=True)
    assert lines == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("method", METHODS)
def test_nothing_outlives_the_executors_killed_owner(script, processes, method):
    source = """
        import forkpool, multiprocessing, os, subprocess, sys, time
        def start_things():
            daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
            print(os.getppid(), os.getpid(), daemon.pid, flush=True)
            time.sleep(600)
        if __name__ == "__main__":
            forkpool.ProcessPoolExecutor(2, multiprocessing.get_context(sys.argv[1])).submit(start_things).result()
    """
    owner = script(source, method)
    pids = [*map(int, owner.stdout.readline().split()), *processes.children(owner.pid)]
    os.kill(owner.pid, 9)
    processes.await_death(*pids)
