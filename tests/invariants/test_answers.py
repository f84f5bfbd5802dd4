import pytest

from forkcheck.invariants.answers import answers_of
from forkcheck.invariants.facts import Facts
from forkcheck.model.contract import Contract
from forkcheck.model.history import Asked, Called, History, Meeting, Operated, Parted
from forkcheck.model.plan import Exit, Meet, Open, Plan


@pytest.mark.parametrize(("attempts", "unrecovered"), [(["waited", "met"], 0), (["waited", "waited"], 1)])
def test_the_last_attempt_at_a_meeting_says_whether_a_service_recovered(attempts, unrecovered):
    history = History(Plan(1, (Open(), Meet(), Exit())), Contract())
    history.events = [Asked(0, "start", 0, 1), Operated(1, "broker-restart"), Called(2, 1)]
    for task, how in enumerate(attempts):
        history.events += [Meeting(3 + 2 * task, task, 1, 2), Parted(4 + 2 * task, task, 1, int(how == "met"), how)]
    assert [(answer.times, answer.unrecovered) for answer in answers_of(Facts(history))] == [(1, unrecovered)]
