"""When the faults of a watched program come, and whom they strike."""

import sys
from itertools import islice
from pathlib import Path

import pytest

import forkcheck
from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.faults import ENDS_OWNER
from forkcheck.model.history import Fired, History, Returned
from forkcheck.model.plan import Exit, Open, Plan
from forkcheck.model.program import COMMAND, Program
from forkcheck.model.units import Seconds
from forkcheck.report.story import tell
from forkcheck.search.program_plans import KINDS, faulted, kinds_named
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order, TargetSpec, latest_end

LATE_TASK = """
import os, time
for number in range(3):
    if not os.fork():
        if number == 1:
            os.write(events := os.open(os.environ["FORKCHECK_EVENTS"], os.O_WRONLY | os.O_APPEND), b"started a\\n")
            os.write(events, b"done a\\n")
            time.sleep(0.5)
            os.write(events, b"started b\\n")
        time.sleep(60)
os.wait()
os.killpg(0, 15)
"""


def plans_with(*names, seconds=None, arguments=("true",), workers=3, **more):
    program = Program(arguments, time=seconds and Seconds(seconds), **more)
    return list(islice(faulted(Plan(workers, (Open(), Exit()), program=program), kinds_named(names), 1), 20))


def history_of(plan):
    with Supervisor(TargetSpec(COMMAND)) as supervisor:
        return codec.decode(supervisor.run(Order(plan, Contract(), latest_end(plan), keep=True)).history, History)


@pytest.mark.parametrize(("seconds", "last_ms"), [(0.3, 100), (6, 2000), (60, 50_000), (86_400, 600_000)])
def test_faults_are_spread_and_leave_time_to_recover(seconds, last_ms):
    for plan in plans_with("worker-crash", seconds=seconds):
        delays = [fault.delay_ms for fault in plan.faults]
        assert 0 < delays[0] <= 80
        assert 0.65 * last_ms <= delays[-1] <= last_ms


def test_with_no_time_given_faults_go_on_for_minutes():
    for plan in plans_with("signal-storm"):
        assert 0 < plan.faults[0].delay_ms <= 80
        assert plan.faults[-1].delay_ms > 60_000


@pytest.mark.parametrize("seconds", [None, 5])
def test_a_run_has_one_ending_which_comes_after_each_other_fault_has_had_a_turn(seconds):
    plans = plans_with("parent-exit", "term-owner", "worker-crash", "stillbirth", seconds=seconds)
    assert {plan.faults[-1].kind for plan in plans} == {"kill-owner", "term-owner"}
    for *others, ending in (plan.faults for plan in plans):
        assert ENDS_OWNER.isdisjoint(fault.kind for fault in others)
        assert {"kill-busy", "stillbirth"} <= {fault.kind for fault in others if fault.delay_ms <= ending.delay_ms}


def test_every_fault_is_told_and_listed_in_the_help_and_the_manual(cli):
    said = "".join(cli("watch", "--help").stdout.split())
    manual = (Path(__file__).parents[2] / "docs" / "watch.md").read_text()
    for name in KINDS:
        assert name in said
        assert f"`{name}`" in manual
        assert all(all(tell(plan)) for plan in plans_with(name, seconds=1e5))


def test_the_kill_of_a_busy_worker_waits_for_a_task():
    history = history_of(plans_with("kill-busy", arguments=(sys.executable, "-c", LATE_TASK))[0])
    *_, (_, worker, started) = history.started
    assert history.first(Fired).victims == [worker]
    assert history.first(Fired).at >= started


def test_stillbirths_strike_each_new_worker():
    plan = plans_with("stillbirth", arguments=("sh", "-c", "for try in 1 2 3 4; do sleep 60; done"))[0]
    assert [fired.victims for fired in history_of(plan).all(Fired)] == [[1], [2], [3], [4]]


def test_a_program_that_is_slow_to_start_keeps_its_time_to_recover():
    plans = plans_with("storm-owner", seconds=4, arguments=("sleep", "60"), ready="sleep 2")
    history = history_of(plan := max(plans, key=lambda plan: plan.faults[-1].delay_ms))
    ready, fired = history.first(Returned).at, history.all(Fired)
    assert fired[-1].at - ready < plan.faults[fired[-1].fault].delay_ms * 1e6


def test_a_fault_that_never_fired_is_named_though_another_did(workdir):
    summary, _ = forkcheck.watch(["sleep", "60"], faults=["storm-owner", "kill-all"], time="2s", ready="true")
    assert summary.verdict == "inconclusive"
    assert any(each.startswith("no run exercised kill-all: the program ended first") for each in summary.reasons)
