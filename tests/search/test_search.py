"""Drawing, sweeping and shrinking."""

import math
import os
import subprocess
import sys
from itertools import islice
from random import Random
from types import SimpleNamespace
from typing import get_args

import pytest

import forkcheck
from forkcheck.config import Campaign
from forkcheck.model import codec, features
from forkcheck.model.contract import Contract, Subject, Use
from forkcheck.model.faults import AIMED
from forkcheck.model.plan import CRASHES, Collect, Exit, Open, PickleError, Plan, Shutdown, Submit, Task
from forkcheck.model.scenario import built_in, load_scenario
from forkcheck.model.summary import Replay
from forkcheck.model.verdict import Breach, Result, Verdict
from forkcheck.report.folder import Folder
from forkcheck.report.progress import Progress
from forkcheck.report.story import tell
from forkcheck.report.totals import Totals
from forkcheck.search.engine import Engine
from forkcheck.search.plans import plans
from forkcheck.search.probe import target_of
from forkcheck.search.shrink import shrink
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.triage.findings import Findings
from forkcheck.triage.minimize import Failure

USES = get_args(Use)


def drawn(name, count, offers=USES, seed=1):
    subject = Subject("any", "", offers=list(offers), options={"size": [1, 2]})
    return list(islice(plans(Campaign.of(load_scenario(name), subject, []), seed), count))


@pytest.mark.parametrize("name", built_in())
def test_plans_keep_to_their_scenario_and_fire_all_its_faults(name):
    scenario, sample = load_scenario(name), drawn(name, 96)
    kinds = set()
    for plan in sample:
        assert scenario.workers.low <= plan.workers <= scenario.workers.high
        assert codec.decode(codec.encode(plan), Plan) == plan
        assert all(tell(plan))
        kinds |= {fault.kind for fault in plan.faults}.union(*(batch.kinds & CRASHES for batch in plan.batches))
    assert kinds >= set(scenario.faults.kinds) - AIMED


def test_a_value_fails_to_pickle_in_each_way():
    tasks = [task for plan in drawn("calls", 160) for batch in plan.batches for task in batch.tasks]
    assert {task.error for task in tasks if task.kind.startswith("unpicklable")} == set(get_args(PickleError))


def test_plans_use_only_what_the_pool_offers():
    for plan in drawn("calls", 64, offers=()):
        used = features.causes(plan)
        assert used.isdisjoint(USES)


def test_a_plan_depends_on_its_seed_and_not_on_the_process(tmp_path):
    script = f"import runpy, sys; from forkcheck.model import codec; sys.stdout.buffer.write(codec.encode(runpy.run_path({__file__!r})['drawn']('chaos', 24)))"  # noqa: E501
    environment = os.environ | {"PYTHONHASHSEED": "7", "CI": "true"}
    elsewhere = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment, cwd=tmp_path)
    assert elsewhere.stdout == codec.encode(drawn("chaos", 24))
    assert drawn("chaos", 24) != drawn("chaos", 24, seed=2)
    assert not list(tmp_path.iterdir())


def has_two_workers_and_a_kill(plan):
    return plan.workers >= 2 and any(fault.kind.startswith("kill") for fault in plan.faults)


def test_shrinking_leaves_only_what_the_failure_needs():
    for plan in islice(filter(has_two_workers_and_a_kill, drawn("chaos", 64)), 4):
        small = shrink(plan, (), has_two_workers_and_a_kill)
        assert (small.workers, len(small.faults), len(small.steps), small.options) == (2, 1, 3, {})
        assert small.task_count <= 1


def test_a_failure_that_comes_and_goes_shrinks_without_an_error():
    luck = Random(1)
    plan = max(filter(has_two_workers_and_a_kill, drawn("chaos", 64)), key=lambda plan: len(plan.steps))
    small = shrink(plan, (), lambda plan: has_two_workers_and_a_kill(plan) and luck.random() < 0.3)
    assert has_two_workers_and_a_kill(small)
    assert len(codec.encode(small)) < len(codec.encode(plan))


def test_shrinking_ends_soon_when_nothing_fails_again():
    """The plan has a task that it never submits, so no choices give it back as it is."""
    plan, tried = Plan(2, (Open(), Submit(1, (Task(), Task("raise"))), Exit())), []
    assert shrink(plan, (), lambda plan: bool(tried.append(plan))) == plan
    assert 2 < len(tried) < 50


def half_results(summary):
    return [finding for finding in summary.findings if "connection.py in _recv" in finding.breach.site]


class UntilReplayed(Progress):
    def advanced(self, summary):
        if any(finding.replays.tried for finding in half_results(summary)):
            raise KeyboardInterrupt


def test_a_sweep_finds_and_shrinks_half_a_result_in_futures(workdir):
    summary, folder = forkcheck.sweep(pool="futures", runs=200, seed=1, jobs=1, progress=UntilReplayed())
    finding = half_results(summary)[0]
    plan = codec.read_json(folder / finding.replay, Replay).plan
    assert plan.task_count <= 2
    assert [fault.point.syscall for fault in plan.faults] == ["write"]
    assert forkcheck.replay(folder / finding.replay).summary.verdict == "fail"
    assert summary.coverage["replying"].known > 0


def test_a_run_that_is_cut_off_at_once_leaves_nothing_to_the_next():
    plan = Plan(1, (Open(), Submit(3), Collect(), Shutdown(), Exit()))
    with Supervisor(target_of("futures", None)) as supervisor:
        for _ in range(20):
            assert supervisor.run(Order(plan, Contract(), deadline=0)).doubt == "out of time"
            result = supervisor.run(Order(plan, Contract(), latest_end(plan)))
            assert result.verdicts["exactly-once"].exercised == {"outcomes": 3}
            assert not result.breaches


def test_a_hang_that_only_haste_found_is_no_finding(workdir):
    """It is counted under a true hang while that is being shrunk, and turns out to have another cause."""
    campaign = Campaign.of(load_scenario("steady"), Subject("any", ""), [])
    verdicts = {"no-hang": Verdict.of(Breach("hang", "It hangs.", 0, by_waiting=True), {})}

    def failure(kind, **more):
        plan = Plan(1, (Open(), Submit(1, (Task(kind),)), Exit()))
        return Failure(campaign, plan, "no-hang", Result(verdicts, [], [], **more))

    def run(order):
        kinds = set().union(*(batch.kinds for batch in order.plan.batches))
        return Result(
            verdicts if "sigkill" in kinds or ("raise" in kinds and order.hasty) else {}, [], [], hasty=order.hasty
        )

    findings = Findings(Folder("out", "any", None))
    case = findings.add(failure("sigkill"))
    assert findings.add(failure("raise", hasty=True)) is None
    engine = Engine([], Totals("run", campaign.subject, 1, 0), findings, math.inf, 1)
    assert engine._refine(SimpleNamespace(run=run), case) == []
    assert [case.finding.causes for case in findings.cases] == [["worker-death"]]
