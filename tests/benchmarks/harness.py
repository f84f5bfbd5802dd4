"""forkcheck's own speed, each figure beside its baseline in the same run."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from forkcheck.driver.journal import UNTRACED
from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model import history as events
from forkcheck.model.contract import Contract
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit, Task
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order

ROUNDS = 3
POOLS = {
    "forkpool": "from forkpool import Pool",
    "futures": "from concurrent.futures import ProcessPoolExecutor as Pool",
}
SMALL_RUN = (
    "\nwith Pool(2) as pool:\n    assert [f.result() for f in [pool.submit(abs, 0) for _ in range(4)]] == [0] * 4"
)


SMALL_SCENARIO = """
workers = 2

[load]
batches = 1
tasks = 4
kinds = ["return"]
payload = "0B"
gap = "0ms"
pause = "0ms"
"""
SEARCHES = {"small runs": (["small.toml"], 5), "the default search": ([], 15)}


def plan_of(batch, workers=2):
    return Plan(workers, (Open(), batch, Collect(), Shutdown(), Exit()), quick_exit=True)


PLANS = {
    "4 no-op tasks": (plan_of(Submit(4)), 20),
    "200 tasks of 1 ms": (plan_of(Submit(200, (Task("burn", 1),))), 3),
    "20 tasks of 1 MB each way": (plan_of(Submit(20, (Task(argument_bytes=10**6, result_bytes=10**6),))), 3),
    "5,000 no-op tasks": (plan_of(Submit(5000)), 1),
}


def timed(action, times=1):
    began = time.perf_counter()
    for _ in range(times):
        action()
    return (time.perf_counter() - began) / times


def interleaved(*measures):
    return [
        median(column) for column in zip(*([measure() for measure in measures] for _ in range(ROUNDS)), strict=True)
    ]


def checked(supervisor, plan):
    result = supervisor.run(
        Order(plan, codec.convert(supervisor.subject.contract, Contract, ""), time.monotonic() + 60)
    )
    assert result.verdicts["exactly-once"].status == "pass"


def fresh_interpreter(pool):
    with psutil.Popen([sys.executable, "-c", POOLS[pool] + SMALL_RUN]) as owner:
        while owner.poll() is None:
            with suppress(psutil.Error):
                [child.status() for child in owner.children(recursive=True)]
            time.sleep(0.005)
    assert owner.returncode == 0


def untraced(pool, plan, times):
    """The same driver and warm fork, with no supervisor."""
    answers, writing_end = os.pipe()
    boot = f"from forkcheck.driver.template import serve; serve({pool!r}, {writing_end})"
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as journal, open(answers) as answer:
        journal.write(UNTRACED)
        journal.flush()
        job = {
            "plan": plan,
            "marks": [],
            "pool": pool,
            "interruptible": False,
            "records_lines": False,
            "surveys": False,
        }
        line = codec.encode(job | {"events": journal.name, "output": os.devnull}) + b"\n"
        with subprocess.Popen([sys.executable, "-c", boot], stdin=subprocess.PIPE, pass_fds=[writing_end]) as template:
            os.close(writing_end)
            answer.read()
            process = psutil.Process(template.pid)
            while process.status() != psutil.STATUS_SLEEPING:
                time.sleep(0.01)
            began = time.perf_counter()
            template.stdin.write(line * times)
            template.stdin.flush()
            # The template's own exit is no part of a run. One more owner, which fails at once, marks the end.
            reading, writing = os.pipe()
            marker = job | {"events": journal.name, "output": f"/proc/{os.getpid()}/fd/{writing}"}
            template.stdin.write(codec.encode(marker | {"plan": None}) + b"\n")
            template.stdin.close()
            os.read(reading, 1)
            seconds = time.perf_counter() - began
            template.wait()
            os.close(reading)
            os.close(writing)
        assert Path(journal.name).read_bytes().count(b"\noutcome ") == times * plan.task_count
    return seconds / times


def runs(pool):
    with Supervisor(target_of(pool, None)) as supervisor:
        small = PLANS["4 no-op tasks"][0]
        checked(supervisor, small)
        ours, theirs = interleaved(
            lambda: timed(lambda: checked(supervisor, small), 20), lambda: timed(lambda: fresh_interpreter(pool), 5)
        )
        yield f"small checked runs a second, {pool}", f"{1 / ours:.0f}", f"{1 / theirs:.0f}", f"{theirs / ours:.1f}x"
        for name, (plan, times) in PLANS.items():
            ours, theirs = interleaved(
                lambda plan=plan, times=times: timed(lambda: checked(supervisor, plan), times),
                lambda plan=plan, times=times: untraced(pool, plan, times),
            )
            yield (
                f"{name}, {pool}",
                f"{ours * 1000:.1f} ms",
                f"{theirs * 1000:.1f} ms",
                f"{ours / theirs:.2f}x the time",
            )


def write_history(path, tasks):
    history = events.History(plan_of(Submit(tasks), 4), Contract())
    history.events = [events.Born(number, number, 0 if number else -1, 100 + number) for number in range(5)]
    for task in range(tasks):
        for offset, table in enumerate((history.produced, history.started, history.done, history.outcomes)):
            table.add(task, 1 + task % 4 if offset in (1, 2) else 0, 10_000 * task + offset)
    path.write_bytes(codec.encode(history))


def check_history(path):
    began = time.perf_counter()
    assert judge(codec.read_json(Path(path), events.History)).verdicts["exactly-once"].status == "pass"
    print(f"{time.perf_counter() - began:.2f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


def main():
    print("| work | forkcheck | baseline | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments):
            return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=folder).stdout

        rows = [row for pool in POOLS for row in runs(pool)]
        for tasks in (100_000, 1_000_000):
            python(os.path.abspath(__file__), "write", "history.json", str(tasks))
            figures = python(os.path.abspath(__file__), "check", "history.json").strip()
            rows.append((f"reading and checking a history of {tasks:,} tasks", figures, "", ""))
        commands = {
            "`forkcheck --help`": ["--help"],
            "the first verdict": ["run", "steady", "--runs", "1", "--seed", "1"],
        }
        for name, arguments in commands.items():
            seconds = median(timed(lambda given=arguments: python("-m", "forkcheck", *given)) for _ in range(ROUNDS))
            rows.append((name, f"{seconds:.2f} s", "", ""))
    for row in rows:
        print(f"| {' | '.join(row)} |")


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def search(install, folder, options):
    """Its checked runs a second, and the milliseconds of CPU that each took, start-up and triage included."""
    # An install that is never compiled would spend its runs on that.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as out:
        command = [install, "-m", "forkcheck", "run", *options, "--seed", "1", "--out", out]
        began, cpu = time.perf_counter(), cpu_of_children()
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment)
        seconds, cpu = time.perf_counter() - began, cpu_of_children() - cpu
        summary = Path(out, "summary.json")
        if not summary.exists() or not (count := json.loads(summary.read_text())["runs"]):
            sys.exit(f"{install} checked no run:\n{done.stdout}{done.stderr}")
    return count / seconds, 1000 * cpu / count


def compare(other, python, pools):
    """Through the command line, which is all that two releases have in common."""
    print("| checked runs a second | this install | the other | ratio | ms of CPU a run |\n|---|---|---|---|---|")
    installs = [sys.executable, other]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "small.toml").write_text(SMALL_SCENARIO)
        for install in installs:
            search(install, folder, ["small.toml", "--python", python, "--runs", "1"])
        for pool in pools:
            for name, (scenarios, seconds) in SEARCHES.items():
                options = [*scenarios, "--pool", pool, "--python", python, "--time", f"{seconds}s"]
                installs.reverse()
                figures = {install: search(install, folder, options) for install in installs}
                (ours, our_cpu), (theirs, their_cpu) = figures[sys.executable], figures[other]
                rates = f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}x"
                print(f"| {name}, {pool} | {rates} | {our_cpu:.0f} against {their_cpu:.0f} |", flush=True)
    print()


def program(name):
    return os.path.abspath(shutil.which(name) or name)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", path, tasks]:
            write_history(Path(path), int(tasks))
        case ["check", path]:
            check_history(path)
        case _:
            parser = argparse.ArgumentParser(description=__doc__)
            parser.add_argument("--against", type=program, metavar="PYTHON", help="compare with this one's forkcheck")
            parser.add_argument("--python", type=program, help="where both run the pool; by default the other's base")
            parser.add_argument("--pool", action="append", help="only compare, and on these pools")
            given = parser.parse_args()
            if given.pool and not given.against:
                parser.error("--pool needs --against")
            if given.against:
                compare(given.against, given.python or os.path.realpath(given.against), given.pool or POOLS)
            if not given.pool:
                main()
