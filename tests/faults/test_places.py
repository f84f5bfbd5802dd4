"""Faults at places in a pool's Python code, from the search to the replay and the exported script."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

import forkcheck
from forkcheck.faults.kill import SignalEffect
from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.faults import INT, KILL, Actor, Anchor, Fail, Fault, Hold, Place, Point, Signal
from forkcheck.model.history import Called, Ceased, Fired, History, Returned
from forkcheck.model.plan import Collect, Exit, Open, Plan, SecondPool, Settle, Shutdown, Submit, Task
from forkcheck.model.summary import Rate, Replay
from forkcheck.report.story import tell
from forkcheck.search.place_points import places_in
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order
from forkcheck.triage.shrink import Shrinker

SPECIMENS = Path(__file__).parents[1] / "specimens"
MANAGER = Actor("owner", 0, 1)
COPIED = Place("no_hang", "dispatch", "self.backlog += self.inbox.copy()", "after copy")
HEARING = Place("resident", "hear", "def hear(self, worker: Worker) -> None:", "start")
LOCKED = Place("no_hang", "enqueue", "self.lock.acquire()", "after acquire")


def at(place, action, actor=MANAGER, target="here", nth=1):
    kind = "place-pause" if isinstance(action, Hold) else "place-kill" if action.signal == KILL else "place-interrupt"
    return Fault(
        kind, "running", action, Anchor("call"), Point("before", nth=nth, actor=actor, place=place), target=target
    )


def plan(*steps, faults=(), **settings):
    return Plan(1, (Open(), *steps, Exit()), faults, **settings)


def run(supervisor, plan, contract=None, **settings):
    result = supervisor.run(Order(plan, contract or Contract(), time.monotonic() + 120, keep=True, **settings))
    return result, codec.decode(result.history, History)


def saved(pool, plan):
    replay = Replay(pool=str(pool), invariant="no-hang", replays=Rate(20, 20), plan=plan)
    codec.write_json(path := Path("finding.json"), replay)
    return path


OVERTAKEN = plan(Settle(), Submit(), Collect(), Shutdown(), faults=(at(COPIED, Hold(60_000, "next call")),))
INTERRUPTED = plan(Submit(), faults=(at(LOCKED, Signal(INT), Actor("owner", 0)),))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_has_places_however_it_is_started(method, each_python):
    workload = plan(Submit(), Collect(), Shutdown(), options={"start_method": method})
    with Supervisor(target_of("futures", each_python)) as supervisor:
        points = places_in(run(supervisor, workload, record=True, survey=True)[1])
        point = next(each for each in points if (each.role, each.spot.function) == ("worker", "_sendback_result"))
        kill = point.fault("place-kill", Signal(KILL))
        result, history = run(supervisor, plan(*workload.steps[1:-1], faults=(kill,), options=workload.options))
    assert (point.phase, result.landings[0].function) == ("replying", "_sendback_result")
    assert [history.roles[victim] for victim in history.victims] == ["worker"]


def test_a_pause_ends_once_the_others_can_go_no_further_and_is_no_hang():
    paused = plan(Submit(), Collect(), Shutdown(), faults=(at(HEARING, Hold(600_000, "rest")),))
    with Supervisor(target_of(str(SPECIMENS / "resident.py:Resident"), None)) as supervisor:
        result, history = run(supervisor, paused)
    assert (result.breaches, result.doubt) == ({}, "")
    assert history.first(Fired).at < history.first(Ceased).at < history.outcomes.at.items[0]


def interrupted_worker(event, *steps):
    """Of futures, which forks in the owner's main thread."""
    workload = plan(*steps, Shutdown(), options={"start_method": "fork"})
    contract = Contract(worker_death="breaks-pool")
    with Supervisor(target_of("futures", None)) as supervisor:
        points = places_in(run(supervisor, workload, contract, record=True, survey=True)[1])
        point = next(each for each in points if (each.role, each.spot.event) == ("worker", event))
        faulted = replace(workload, faults=(point.fault("place-interrupt", Signal(INT)),))
        result, history = run(supervisor, faulted, contract)
    assert (list(result.fired), result.breaches) == ([0], {})
    return history


def test_ctrl_c_is_not_aimed_into_the_standard_wait():
    with Supervisor(target_of("forkpool", None)) as supervisor:
        _, history = run(supervisor, plan(Submit(2), Collect("wait"), Shutdown()), record=True, survey=True)
    points = [at for at in places_in(history) if "_condition.release" in at.point.place.line and at.role == "owner"]
    assert points
    assert {fault.kind for at in points for aim in SignalEffect.aims_at_place(at) for fault in aim} == {"place-kill"}


def test_a_thread_of_the_driver_is_never_refused():
    refusal = Fault("aimed-fail", "starting", Fail("EAGAIN"), Anchor("call", 1), Point("before", "thread"))
    with Supervisor(target_of("forkpool", None)) as supervisor:
        result, history = run(supervisor, plan(Submit(by="thread"), Collect(), Shutdown(), faults=(refusal,)))
    assert (result.fired, len(history.outcomes)) == ([], 1)


def test_ctrl_c_in_a_worker_of_a_second_pool_does_not_end_the_owner():
    assert "gives KeyboardInterrupt" in interrupted_worker("after abs", SecondPool()).all(Returned)[1].error


@pytest.mark.parametrize("via", ["submit", "map"])
def test_a_worker_that_ctrl_c_carries_out_of_its_fork_does_not_speak_for_the_owner(via):
    history = interrupted_worker("after fork", Submit(via=via), Collect())
    assert [called.step for called in history.all(Called)] == [0, 1, 2, 3, 4]


def test_a_replay_survives_an_edit_elsewhere_and_is_inconclusive_once_its_place_is_gone(workdir):
    pool = shutil.copytree(SPECIMENS, workdir / "pools", ignore=shutil.ignore_patterns("__pycache__")) / "no_hang.py"
    finding = saved(f"{pool}:CopiesThenClears", OVERTAKEN)
    pool.write_text(
        source := pool.read_text().replace("        self.backlog += ", "        pass\n        self.backlog += ")
    )
    summary, _ = forkcheck.replay(finding, jobs=1)
    line = source.splitlines().index(f"        {COPIED.line}") + 1
    assert (summary.verdict, summary.findings[0].where) == ("fail", f"pools/no_hang.py:{line}")
    assert f"once it has called copy(), at pools/no_hang.py:{line} in dispatch" in "\n".join(summary.findings[0].steps)
    pool.write_text(source.replace(COPIED.line, "self.backlog.extend(self.inbox)"))
    assert forkcheck.replay(finding, jobs=1)[0].verdict == "inconclusive"


@pytest.mark.parametrize(("name", "plan"), [("CopiesThenClears", OVERTAKEN), ("LocksBeforeTry", INTERRUPTED)])
def test_an_exported_script_shows_the_bug_only_with_its_fault(workdir, name, plan):
    script, _, shown, output = forkcheck.export(saved(SPECIMENS / f"no_hang.py:{name}", plan))
    assert shown.failed, output
    script.write_text(script.read_text().replace(plan.faults[0].place.line, "another line"))
    assert subprocess.run([sys.executable, "-I", "-S", script], capture_output=True, timeout=120).returncode == 0


@pytest.mark.parametrize(("pool", "method"), [("multiprocessing", "forkserver"), ("loky", "loky")])
@pytest.mark.long
def test_an_exported_script_has_its_fault_in_a_fresh_interpreter_too(workdir, pool, method):
    """It dies between a result's header and its body."""
    large = Submit(1, (Task(result_bytes=100_000),))
    body = Place("multiprocessing.connection", "_send", "def _send(self, buf, write=_write):", "start")
    kill = replace(at(body, Signal(KILL), Actor("worker", 1), nth=2), anchor=Anchor("task-end", 1))
    finding = saved(pool, plan(large, Collect(), faults=(kill,), options={"start_method": method}))
    _, _, shown, output = forkcheck.export(finding)
    assert shown.failed, output


def shrunk(plan, fails):
    shrinker = Shrinker(plan, (), fails)
    for _ in shrinker.steps():
        pass
    return shrinker.smallest


def test_pauses_that_share_a_run_shrink_to_the_one_that_matters():
    pauses = tuple(at(Place("pool", "work", str(line), "loop"), Hold(200, "rest")) for line in range(32))
    assert shrunk(plan(Submit(), faults=pauses), lambda each: pauses[20] in each.faults).faults == (pauses[20],)


def test_a_kill_keeps_its_place_only_if_it_needs_it():
    killed = plan(Submit(), faults=(at(HEARING, Signal(KILL)),))
    assert shrunk(killed, lambda each: any(fault.place for fault in each.faults)).faults == killed.faults
    plain = shrunk(killed, lambda each: bool(each.faults and each.batches))
    assert tell(plain)[2] == "SIGKILL the owner as the task starts"


def test_ctrl_c_in_a_worker_becomes_an_ordinary_kill_where_any_death_will_do():
    interrupted = plan(Submit(), faults=(at(HEARING, Signal(INT), Actor("worker", 1)),))
    plain = shrunk(interrupted, lambda each: bool(each.faults and each.batches))
    assert tell(plain)[2] == "SIGKILL the worker as the task starts"
