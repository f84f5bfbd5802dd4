"""An exported script shows the bug of a specimen, and none in the sound pool that the specimen spoils."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import forkcheck
from forkcheck.driver.adapters import BUILT_IN
from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.faults import KILL, Actor, Anchor, Fail, Fault, Point, Signal
from forkcheck.model.history import History
from forkcheck.model.plan import Collect, Exit, Meet, Open, Plan, Resize, Settle, Shutdown, Submit, Task
from forkcheck.model.program import Program
from forkcheck.model.summary import Rate, Replay
from forkcheck.model.verdict import Breach
from forkcheck.search.probe import probe, target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.triage.export.script import scripts_for
from forkcheck.triage.export.source import Evidence

SPECIMENS = Path(__file__).parents[1] / "specimens"
BODY_UNSENT = Fault("aimed-kill", "replying", Signal(KILL), Anchor("task-end", 1), Point("before", "write", 2))
FAILED_FORK = Fault(
    "aimed-fail", "starting", Fail("EAGAIN"), Anchor("birth"), Point("before", "fork", 1, Actor("owner", 0, 1))
)
OWNER_KILLED = Fault("kill-owner", "running", Signal(KILL), Anchor("task-start", 1), target="owner")


def plan(workers, *steps, faults=(), **settings):
    return Plan(workers, (Open(), *steps, Exit()), faults, **settings)


def saved(pool, invariant, plan):
    codec.write_json(
        path := Path("finding.json"), Replay(pool=pool, invariant=invariant, replays=Rate(9, 9), plan=plan)
    )
    return path


def status_of(script):
    """In an interpreter that has only the standard library."""
    return subprocess.run([sys.executable, "-I", "-S", script], capture_output=True, timeout=120).returncode


@pytest.mark.long
def test_half_a_result_in_futures_is_a_hook_at_its_line_and_leaves_nothing_behind(cli, workdir, monkeypatch):
    steps = Submit(1, (Task(result_bytes=20_000),)), Collect(), Shutdown()
    monkeypatch.setenv("EXPORT_TEST", str(workdir))
    done = cli("export", saved("futures", "no-hang", plan(1, *steps, faults=(BODY_UNSENT,))))
    assert (done.returncode, "showed the bug in 5 of 5 runs" in done.stdout) == (0, True), done.stderr
    script = (workdir / "reproduce_finding.py").read_text()
    assert "hook('multiprocessing/connection.py', '_send'," in script
    assert script.strip() in (workdir / "reproduce_finding.md").read_text()
    others = (each for each in psutil.process_iter(["environ"]) if each.pid != os.getpid())
    assert not [each for each in others if (each.info["environ"] or {}).get("EXPORT_TEST") == str(workdir)]


@pytest.mark.parametrize(
    ("specimen", "invariant", "plan"),
    [
        ("exactly_once.py:SilentRetry", "exactly-once", plan(1, Submit(1, (Task("sigkill"),)), Collect(), Shutdown())),
        ("exactly_once.py:DropsLastChunk", "exactly-once", plan(1, Submit(3, via="map", chunk=2), Shutdown())),
        ("max_workers.py:OffByOne", "max-workers", plan(1, Submit(4, (Task("sleep", 100),)), Collect(), Shutdown())),
        ("parallel.py:AwaitsEachReply", "parallel", plan(2, Meet(), Shutdown())),
        (
            "no_leaks.py:LeaksOnFailedFork",
            "no-leaks",
            plan(1, Submit(), Collect(), Settle(), Shutdown(), faults=(FAILED_FORK,), lives=3),
        ),
    ],
)
def test_a_script_tells_a_specimen_from_the_sound_pool(workdir, specimen, invariant, plan):
    script, _, shown, output = forkcheck.export(saved(str(SPECIMENS / specimen), invariant, plan))
    assert shown.failed, output
    module, name = specimen.split(".py:")
    mended = script.read_text().replace(f"{module}.{name}(", "resident.Resident(")
    script.write_text(mended.replace(f"import {module}\n", "import resident\n"))
    assert status_of(script) == 0


def test_orphans_show_with_no_forkcheck_at_hand(workdir):
    finding = saved("futures", "no-orphans", plan(1, Submit(), Collect(), faults=(OWNER_KILLED,)))
    assert status_of(forkcheck.export(finding, to="a folder/orphans.py").script) == 1


@pytest.mark.parametrize(
    ("pool", "plan", "arguments", "status", "said"),
    [
        ("command", plan(1, program=Program(("true",))), [], 2, "watched program"),
        ("futures", plan(1, Shutdown()), [], 3, "does not fail any more"),
        ("futures", plan(1), ["--to", "mine.py"], 2, "mine.py exists, and is no earlier export"),
        ("futures", plan(1), ["--to", "mine.txt"], 2, "end it in .py"),
    ],
)
def test_it_says_why_it_cannot_and_overwrites_nothing(cli, workdir, pool, plan, arguments, status, said):
    (workdir / "mine.py").write_text("precious")
    done = cli("export", saved(pool, "no-hang", plan), *arguments)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr
    assert sorted(path.name for path in workdir.iterdir()) == ["finding.json", "mine.py"]
    assert (workdir / "mine.py").read_text() == "precious"


CALLS = {
    **{via: [Submit(4, via=via, chunk=2)] for via in ("map", "imap", "imap-unordered")},
    "callback": [Submit(2, (Task("sleep", 1), Task(argument_bytes=9, result_bytes=9)), callback="quick")],
    "threads": [Submit(4, threads=2)],
    "task-timeout": [Submit(1, timeout_ms=60_000)],
    **{how: [Submit(), Collect(how)] for how in ("result-timeout", "wait", "as-completed")},
    "resize": [Collect(), Resize(3), Meet()],
}


@pytest.mark.parametrize("pool", BUILT_IN)
@pytest.mark.long
def test_a_script_makes_each_call_that_a_built_in_pool_offers(workdir, pool):
    with Supervisor(target_of(pool, None)) as supervisor:
        subject = probe(supervisor, Contract(), 2, {})
    steps = [step for use, steps in CALLS.items() if use in subject.offers for step in steps]
    history = History(plan(2, *steps, Collect(), Shutdown()), Contract(), end=20 * 10**9)
    (script,) = scripts_for(Evidence(pool, subject, history, "exactly-once", Breach("wrong result", "", 0)), [])
    (workdir / "calls.py").write_text(
        script.replace("    values = {", "    print(sorted(results.items()))\n    values = {")
    )
    done = subprocess.run([sys.executable, "calls.py"], capture_output=True, text=True, timeout=120)
    results = ast.literal_eval(done.stdout.splitlines()[0])
    assert (done.returncode, done.stderr, len(results)) == (0, "", history.plan.task_count)


def test_a_script_tests_the_checkout_that_it_is_run_in_and_skips_one_that_is_broken(workdir, monkeypatch):
    code = "import multiprocessing\n\ndef make(size):\n    return multiprocessing.Pool(size + 1)\n"
    Path("mine.py").write_text(code)
    finding = saved("mine.py:make", "max-workers", plan(1, Submit(), Collect(), Shutdown()))
    forkcheck.export(finding, to="script.py")
    statuses = [status_of("script.py")]
    for name, text in (("fixed", code.replace(" + 1", "")), ("broken", "import nothing_of_the_kind")):
        (workdir / name).mkdir()
        monkeypatch.chdir(workdir / name)
        Path("mine.py").write_text(text)
        statuses.append(status_of(workdir / "script.py"))
    assert statuses == [1, 0, 125]
