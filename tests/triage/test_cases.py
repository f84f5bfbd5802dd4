"""From failed runs to findings: on made-up runs, and on pools."""

import json
import math
import shutil
from itertools import groupby
from pathlib import Path

import pytest
from msgspec.structs import replace

import forkcheck
from forkcheck.config import Campaign
from forkcheck.model import codec
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.history import History
from forkcheck.model.plan import Exit, Open, Plan, Submit, Task
from forkcheck.model.scenario import Scenario
from forkcheck.model.summary import Rate, Replay
from forkcheck.model.verdict import Breach, Result, Verdict
from forkcheck.report.findings import finding_of_case
from forkcheck.report.text import baseline_notes, title
from forkcheck.supervisor.protocol import Order
from forkcheck.triage.baseline import Baseline
from forkcheck.triage.cases import Cases
from forkcheck.triage.failure import Failure

SPECIMENS = Path(__file__).parents[1] / "specimens"
CAMPAIGN = Campaign.of(Scenario(), Subject("any", ""), [])
SURPLUS = (
    "import multiprocessing\ndef Pool(workers): return multiprocessing.get_context('fork').Pool(workers + {extra})"
)
HANGS = """
import threading, time

class Pool:
    def __init__(self, workers):
        self.stuck = globals()[f"stuck_{workers}"]

    def submit(self, *_):
        self.stuck()

    def shutdown(self, *_, **__):
        pass
""" + "".join(f"\ndef stuck_{number}():\n    while True: WAIT" for number in range(1, 6))
HELPED = """
import multiprocessing, time
from concurrent.futures import ProcessPoolExecutor

def Pool(workers):
    multiprocessing.Process(target=time.sleep, args=[60], daemon=True).start()
    return ProcessPoolExecutor(workers)
"""


def plan_of(*kinds):
    return Plan(2, (Open(), *(Submit(3, (Task(kind),)) for kind in kinds), Exit()))


def triaged(hangs, *orders, doubt=lambda: "", deadline=math.inf, take=Cases.take):
    """The cases that come of these runs, on a pool that `hangs` for some kinds of task and patience."""

    def run(order):
        kinds = set().union(*(batch.kinds for batch in order.plan.batches))
        said = doubt()
        breach = Breach("hang", "", 0, by_waiting=True) if not said and hangs(kinds, order.hasty) else None
        history = codec.encode(History(order.plan, order.contract))
        return Result({"no-hang": Verdict.of(breach, {"calls": 1})}, [], [], said, history, hasty=order.hasty)

    cases = Cases(Baseline())
    for number, (plan, hasty) in enumerate(orders):
        result = run(Order(plan, Contract(), 0, hasty))
        cases.admit(Failure(CAMPAIGN, plan, "no-hang", result), number, run, deadline)
    while case := take(cases):
        cases.advance(case, run, deadline)
    return cases.open


def test_a_hang_that_only_haste_found_is_no_finding():
    """It is parked under a true hang while that is being shrunk, and turns out to have another cause."""
    [case] = triaged(
        lambda kinds, hasty: "subprocess" in kinds or hasty,
        (plan_of("subprocess", "raise"), False),
        (plan_of("raise"), True),
    )
    assert case.failure.is_confirmed
    assert "subprocess" in case.failure.signature.needs


def test_one_case_is_shrunk_before_the_next_and_further_replays_wait_for_the_search():
    taken = []

    def take(cases):
        taken.append(cases.take(urgent_only=True))
        return taken[-1]

    def hangs(kinds, _):
        return kinds & {"unpicklable-result", "unloadable-argument"}

    orders = [(plan_of("sleep", kind), False) for kind in ("unpicklable-result", "unloadable-argument")]
    cases = triaged(hangs, *orders, take=take)
    assert [case for case, _ in groupby(taken[:-1])] == cases
    assert [(case.minimizer.shrunk, case.minimizer.is_done) for case in cases] == [(True, False)] * 2


def test_a_parked_failure_with_another_cause_gets_its_own_case():
    orders = [(plan_of("sleep", kind), False) for kind in ("raise", "subprocess", "raise")]
    cases = triaged(lambda kinds, _: kinds & {"raise", "subprocess"}, *orders)
    assert [(case.failure.signature.needs, len(case.sightings)) for case in cases] == [
        (("raise",), 2),
        (("subprocess",), 1),
    ]
    assert [(case.minimizer.shrunk, case.failure.plan.task_count) for case in cases] == [(True, 1)] * 2


def test_a_finding_names_what_followed_from_any_of_its_runs():
    [case] = triaged(lambda *_: True, (plan_of("raise"), False))
    zombie = Verdict.of(Breach("zombie", "", 0, follows_hang=True), {})
    result = replace(case.failure.result, verdicts=case.failure.result.verdicts | {"no-zombies": zombie})
    cases = Cases(Baseline())
    cases.open.append(case)
    cases.admit(Failure(CAMPAIGN, case.failure.plan, "no-hang", result), 1, None, math.inf)
    assert finding_of_case(case, CAMPAIGN.subject).also == ["no-zombies"]


def test_runs_whose_fault_did_not_fire_are_no_replays():
    doubts = iter(["", "", "", *["fault did not fire", ""] * 99])
    plan = Plan(1, (Open(), Exit()))
    [case] = triaged(lambda *_: True, (plan, False), doubt=lambda: next(doubts))
    assert case.minimizer.replays == Rate(20, 20)


def test_a_failure_that_does_not_come_back_is_kept_and_not_called_shrunk():
    once = iter([True])
    [case] = triaged(lambda *_: next(once, False), (plan_of("raise"), False))
    assert (case.minimizer.shrunk, case.minimizer.replays.failed, case.minimizer.replays.tried >= 20) == (
        False,
        0,
        True,
    )
    assert finding_of_case(case, CAMPAIGN.subject).title == "The pool hangs, in a rare race"


def test_a_finding_that_never_came_back_is_not_kept_and_its_replay_is_no_pass(workdir):
    saved = Replay(pool="forkpool", invariant="no-hang", replays=Rate(0, 1), plan=plan_of("return"))
    codec.write_json(Path("rare.json"), saved)
    with pytest.raises(forkcheck.UsageError, match="never came back"):
        forkcheck.keep("rare.json")
    assert forkcheck.replay("rare.json").summary.verdict == "inconclusive"


@pytest.mark.parametrize("wait", ["threading.Event().wait()", "time.sleep(0.01)"])
@pytest.mark.long
def test_five_hangs_are_five_findings(project, wait):
    project.write("flawed.py", HANGS.replace("WAIT", wait))
    for workers in range(1, 6):
        project.write(f"{workers}.toml", f"workers = {workers}\nload = {{batches = 1, tasks = 1}}")
    scenarios = [f"{workers}.toml" for workers in range(1, 6)]
    findings = forkcheck.run(*scenarios, contract={"patience": 0.3}, runs=5, seed=1, jobs=5).summary.findings
    assert sorted(finding.where for finding in findings) == [
        f"{project.root.name}/flawed.py:{n}" for n in range(15, 25, 2)
    ]


def test_one_worker_too_many_does_not_excuse_many(project):
    def search(extra):
        project.write("flawed.py", SURPLUS.format(extra=extra))
        return forkcheck.run("small.toml", runs=2, seed=0, contract={"helpers": 0}, out="out").summary

    [finding] = search(1).findings
    assert finding.breach.size == 1
    project.write("pyproject.toml", f'baseline = "{forkcheck.accept("out", note="a spare").path}"\n', "a")
    summary = search(1)
    assert summary.verdict == "pass"
    assert list(baseline_notes(summary).values()) == [f"{title(finding)}; note: a spare"]
    assert [(each.invariant, each.breach.permit) for each in search(6).findings] == [("max-workers", "")]
    forkcheck.accept("out")
    assert search(6).verdict == "pass"


@pytest.mark.parametrize(
    ("pool", "scenario", "permit"),
    [
        ("futures", 'faults.kinds = ["sigkill"]\ncontract.worker_death = "fails-task"', 'worker_death = "either"'),
        ("helped.py:Pool", "", "helpers = 1"),
        (f"{SPECIMENS}/no_respawn_storm.py:ReplacesAtOnce", 'faults.kinds = ["stillbirth"]', ""),
    ],
)
@pytest.mark.long
def test_advice_is_the_narrowest_and_makes_the_replay_pass(workdir, pool, scenario, permit):
    (workdir / "one.toml").write_text(f'workers = 2\nload = {{batches = 1, tasks = 2, payload = "0B"}}\n{scenario}')
    (workdir / "helped.py").write_text(HELPED)
    summary, folder = forkcheck.run("one.toml", pool=pool, runs=1, seed=1)
    assert {finding.breach.permit for finding in summary.findings} == {permit}
    key, _, value = permit.partition(" = ")
    for finding in summary.findings if permit else ():
        assert forkcheck.replay(folder / finding.replay, contract={key: json.loads(value)}).summary.verdict == "pass"


@pytest.mark.long
def test_shrink_goes_on_with_a_finding_from_another_machine(project, cli):
    project.break_pool("raise")
    steps = [{"call": "open"}, {"call": "submit", "count": 30, "tasks": [{}, {"kind": "raise"}]}, {"call": "collect"}]
    elsewhere = {"python": "/elsewhere/python", "folder": "/elsewhere", "pool": "flawed.py:Pool"}
    saved = {"format": 1, "invariant": "exactly-once", "replays": {}, "contract": {"helpers": 1}, **elsewhere}
    project.write("big.json", json.dumps(saved | {"plan": {"workers": 4, "steps": [*steps, {"call": "exit"}]}}))
    assert "not shrunk" in (done := cli("replay", "big.json")).stdout and "forkcheck shrink" in done.stdout
    assert cli("shrink", "big.json", "--out", "out").returncode == 1
    plan = codec.read_json(Path("out/findings/exactly-once-1.json"), Replay).plan
    assert (plan.workers, plan.task_count) == (1, 1)
    shutil.move("out", "downloaded")
    [command] = [line for line in Path("downloaded/summary.md").read_text().splitlines() if "forkcheck replay" in line]
    assert cli(*command.partition("#")[0].split()[1:], cwd="downloaded").returncode == 1
    project.break_pool()
    assert cli("shrink", "big.json", "--time", "1s").returncode == 3
