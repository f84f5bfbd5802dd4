import pytest

import forkcheck


@forkcheck.each_scenario("forkpool")
def test_forkpool_holds_every_invariant():
    """The gate that users get, on our own pool."""


@forkcheck.each_scenario(
    "forkpool:ProcessPoolExecutor",
    "worker-crash",
    "parent-exit",
    "shutdown",
    profile="brief",
    contract={"helpers": 1, "worker_death": "fails-task", "survives_helper_death": True},
)
@pytest.mark.long
def test_its_executor_holds_them_too():
    """Where it differs from `Pool`: in how its workers start and end."""
