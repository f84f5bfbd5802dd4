import pytest

from forkcheck.model.contract import Subject
from forkcheck.model.summary import Summary, Tally
from forkcheck.report.shortfalls import shortfalls


@pytest.mark.parametrize(("accepted", "is_pass"), [(12, True), (11, False), (0, False)])
def test_only_a_bug_that_is_accepted_in_every_run_excuses_what_it_masks(accepted, is_pass):
    invariants = {"no-respawn-storm": Tally(accepted=accepted), "no-orphans": Tally()}
    summary = Summary(command="run", subject=Subject("", ""), runs=12, invariants=invariants, targets=["no-orphans"])
    assert (shortfalls([summary]) == []) == is_pass
