from unittest.mock import MagicMock

import pytest

from forkcheck.model.contract import Contract
from forkcheck.targets.command.patience import CommandPatience


@pytest.mark.parametrize(("real_seconds", "is_doubted"), [(1, False), (30, True)])
def test_tasks_that_wait_long_on_a_crowded_machine_are_neither_a_hang_nor_a_pass(real_seconds, is_doubted):
    state = MagicMock(contract=Contract(), fair_seconds=0.1, now=0, victims=set())
    state.history.outcomes = ["done"]
    patience = CommandPatience(state, MagicMock(), MagicMock(unfinished={1}, begun=(), holders={}))
    patience.tick(0, fault_pending=False)
    state.fair_seconds, state.now = 0.5, real_seconds * 10**9
    assert patience.at_stop() is None
    assert [call.args[0].invariant for call in state.record.call_args_list] == ["no-hang"] * is_doubted
