"""The plans that a scenario gives."""

import os
import subprocess
import sys
from itertools import islice
from typing import get_args

import pytest

from forkcheck.config import Campaign
from forkcheck.model import codec, features
from forkcheck.model.contract import Subject, Use
from forkcheck.model.faults import AIMED
from forkcheck.model.plan import CRASHES, PickleError, Plan
from forkcheck.model.scenario import built_in, load_scenario
from forkcheck.report.story import tell
from forkcheck.search.plans import plans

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


def test_a_pool_that_offers_nothing_gets_no_task_that_forks_or_nests():
    subject = Subject("any", "", contract={"ends_task_children": True})
    kinds = {kind for name in built_in() for kind in Campaign.of(load_scenario(name), subject, []).task_kinds}
    assert kinds & {"daemon", "fork", "forked-daemon", "nested", "nested-kept"} == {"daemon"}
