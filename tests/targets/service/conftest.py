import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from forkcheck.config import Campaign
from forkcheck.model.dice import Dice
from forkcheck.model.scenario import PoolChoice
from forkcheck.search.probe import target_of
from forkcheck.search.service_plans import EVENTS, plan_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order
from forkcheck.triage.failure import Failure

ROOT = Path(__file__).parents[3]


class Played(NamedTuple):
    breaches: dict
    passed: set
    answers: dict
    failure: Callable


@pytest.fixture
def play(workdir):
    """Puts a service through the events in one run."""

    def run(pool, *events, options=None, contract=None):
        with Supervisor(target_of(pool, None)) as supervisor:
            campaign = Campaign.of(EVENTS, supervisor.subject, [PoolChoice(contract=contract or {})])
            plan = plan_of(campaign, Dice.seeded("0"), events, options or {})
            result = supervisor.run(Order(plan, campaign.contract, time.monotonic() + 280))
        assert result.breaches or not result.doubt
        passed = {name for name, verdict in result.verdicts.items() if verdict.status == "pass"}
        answers = {answer.event: answer for answer in result.account.answers}
        return Played(result.breaches, passed, answers, lambda invariant: Failure(campaign, plan, invariant, result))

    return run


@pytest.fixture
def server(workdir):
    """Copies the example server with one piece of its source replaced, and returns its file."""

    def copy(old="", new=""):
        source = shutil.copytree(ROOT / "examples/service", workdir / "examples/service") / "server.py"
        assert old in source.read_text()
        source.write_text(source.read_text().replace(old, new, 1))
        return "examples/service/server.toml"

    return copy
