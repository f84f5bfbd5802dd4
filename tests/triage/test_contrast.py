"""A finding names the error path that its fault sent the pool down."""

from pathlib import Path

import pytest

import forkcheck
from forkcheck.config import Campaign
from forkcheck.model.contract import Contract
from forkcheck.model.faults import KILL, Anchor, Fault, Point, Signal
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit
from forkcheck.model.scenario import Scenario
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.triage.contrast import contrasted
from forkcheck.triage.failure import failures_of

SPECIMENS = Path(__file__).parents[1] / "specimens"
HALF_REPLY = Fault("aimed-kill", "replying", Signal(KILL), Anchor("task-end", 1), Point("before", "write", 2))


@pytest.mark.parametrize(
    ("specimen", "batch", "faults", "function"),
    [
        ("ResendsOnHalfReply", Submit(), (HALF_REPLY,), "hung_up"),
        ("DropsLastChunk", Submit(3, via="map", chunk=2), (), "map"),
    ],
)
def test_the_function_that_only_the_failing_run_enters_is_named(specimen, batch, faults, function):
    plan = Plan(1, (Open(), batch, Collect(), Shutdown(), Exit()), faults)
    with Supervisor(target_of(f"{SPECIMENS}/exactly_once.py:{specimen}", None)) as supervisor:
        campaign = Campaign(Scenario(), supervisor.subject, Contract(), {}, {})
        (failure,) = failures_of(campaign, plan, supervisor.run(Order(plan, Contract(), latest_end(plan))))
        breach = contrasted(failure, supervisor.run, latest_end(plan)).breach
    assert not failure.breach.where.startswith("specimens/exactly_once.py")
    assert breach.where.startswith("specimens/exactly_once.py")
    assert f"  {breach.where} in {function}" in breach.details
    assert not [line for line in breach.details if line.endswith(" in spawn")]


def test_an_extra_worker_is_shown_with_the_lines_that_forked_it(workdir):
    (workdir / "wide.py").write_text(
        "import multiprocessing\n\n\ndef make(size):\n    return multiprocessing.Pool(size + 1)\n"
    )
    [finding] = forkcheck.run("steady", pool="wide.py:make", runs=1, jobs=1, seed=1).summary.findings
    assert finding.where.endswith("wide.py:5")
