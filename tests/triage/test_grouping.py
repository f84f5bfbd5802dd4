"""Which findings are one, and in which order they stand."""

import pytest
from msgspec.structs import replace

from forkcheck.model.contract import Contract
from forkcheck.model.faults import KILL, Anchor, Fail, Fault, Point, Signal
from forkcheck.model.frames import Frame
from forkcheck.model.history import OWNER, Fired, History
from forkcheck.model.plan import Exit, Open, Plan
from forkcheck.model.signature import ANYWHERE, NO_WORKER, Signature, needs_of
from forkcheck.model.summary import Finding, Rate
from forkcheck.model.units import SignalName
from forkcheck.model.verdict import Breach
from forkcheck.triage.grouping import grouped
from forkcheck.triage.signature import signature_of

HANG = Signature("no-hang", "hang", "pool.py in manage", ("worker-death",))
ZOMBIE = Signature("no-zombies", "zombie", "", ("worker-death",), "pool.py in reply")
FORK = Signature("no-hang", "hang", "", ("failed-call",), "pool.py in spawn", raised=True)
LUCKY = {"replays": Rate(2, 20)}


def finding(signature, **fields):
    breach = Breach(signature.kind, f"It is a {signature.kind}.", 0, site=signature.site)
    told = {"causes": list(signature.needs), "steps": [], "replays": Rate(20, 20), "shrunk": True} | fields
    return Finding(invariant=signature.invariant, breach=breach, signatures=[signature], **told)


@pytest.mark.parametrize(
    ("clear", "other"),
    [
        (finding(HANG), finding(replace(HANG, needs=("map", "worker-death")))),
        (finding(replace(ZOMBIE, place="")), finding(ZOMBIE)),
        (finding(ZOMBIE), finding(replace(ZOMBIE, kind="zombie after shutdown"), steps=["longer"])),
        (finding(ZOMBIE), finding(replace(ZOMBIE, place=ANYWHERE), **LUCKY)),
        (finding(HANG), finding(replace(HANG, site="pool.py in feed; pool.py in manage"), shrunk=False)),
        (finding(Signature("parallel", "too few")), finding(Signature("recovers", "too few", needs=HANG.needs))),
    ],
    ids=["needs more", "aimed at what any kill shows", "one kill", "by luck", "not shrunk", "never parallel"],
)
def test_one_cause_is_one_finding_in_any_order(clear, other):
    for findings in ([clear, other], [other, clear]):
        [joined] = grouped(findings)
        assert (joined.runs, joined.signatures[0], joined.replays) == (2, clear.signatures[0], clear.replays)


@pytest.mark.parametrize(
    ("one", "another"),
    [
        (HANG, replace(HANG, needs=("cancel",))),
        (HANG, replace(HANG, site="pool.py in feed; pool.py in manage")),
        (replace(HANG, place=NO_WORKER), replace(HANG, place="pool.py in reply")),
        (ZOMBIE, replace(ZOMBIE, place="pool.py in receive")),
        (ZOMBIE, replace(ZOMBIE, invariant="exactly-once", kind="lost")),
        (FORK, replace(FORK, place="pool.py in start_manager")),
    ],
)
def test_distinct_causes_stay_apart(one, another):
    assert len(grouped([finding(one), finding(another)])) == 2


def test_no_number_of_hangs_is_too_many():
    assert len(grouped(finding(replace(HANG, site=f"pool.py in step{number}")) for number in range(40))) == 40


def test_all_that_follows_from_one_error_is_listed_under_the_gravest():
    others = [replace(FORK, invariant="no-leaks", kind="leak"), replace(FORK, invariant="max-workers", kind="surplus")]
    [joined] = grouped(map(finding, [*others, FORK]))
    assert (joined.invariant, joined.also) == ("no-hang", ["max-workers", "no-leaks"])
    assert joined.symptoms == ["It is a surplus.", "It is a leak."]


def test_the_likeliest_trigger_comes_first_and_then_the_gravest_harm():
    ranked = [
        finding(Signature("exactly-once", "lost"), trigger="no fault"),
        finding(Signature("no-hang", "hang"), trigger="no fault"),
        finding(Signature("no-leaks", "leak"), trigger="no fault"),
        finding(HANG, trigger="an ordinary kill or signal"),
        finding(ZOMBIE, trigger="a narrow window"),
        finding(FORK, trigger="a failed system call"),
    ]
    assert grouped(reversed(ranked)) == ranked


@pytest.mark.parametrize(
    ("other", "is_excused"),
    [({}, True), ({"size": 30}, False), ({"invariant": "no-leaks"}, True), ({"invariant": "no-hang"}, False)],
)
def test_a_cause_is_accepted_and_not_a_worse_case_of_it(other, is_excused):
    accepted = replace(FORK, invariant="max-workers", kind="surplus", size=1)
    assert accepted.excuses(replace(accepted, **other)) == is_excused


@pytest.mark.parametrize(
    ("seen", "later", "is_excused"),
    [
        ([(1, 8)], (8, 8), False),
        ([(1, 1), (1, 8)], (2, 8), False),
        ([(1, 1), (1, 8)], (1, 2), True),
        ([(1, 1), (2, 2)], (8, 8), True),
        ([(1, 1), (2, 2)], (16, 8), False),
    ],
)
def test_an_accepted_excess_grows_only_with_pools_larger_than_were_seen(seen, later, is_excused):
    """Each pair is so many too many, in a pool of so many."""
    *seen, later = (replace(FORK, size=size, workers=workers) for size, workers in (*seen, later))
    assert seen[0].as_large_as(seen).excuses(later) == is_excused


def test_causes_that_take_one_path_are_one():
    assert needs_of(["failed-fork", "imap", "size=1"]) == needs_of(["failed-pipe", "map", "size=2"])
    assert needs_of(["method=fork"]) != needs_of(["method=spawn"])


def signature(kind, action, function="spawn"):
    fault = Fault(kind, "starting", action, Anchor("call"), Point("before", "fork"))
    history = History(Plan(1, (Open(), Exit()), (fault,)), Contract())
    history.events = [Fired(0, 0, [OWNER], frames=[Frame.of("/pool.py", 3, function)])]
    return signature_of(history, "no-orphans", Breach("orphans", "", 0))


def test_kills_of_the_owner_at_two_places_are_one_cause_which_excuses_no_ordinary_kill():
    first, second = (signature("aimed-kill", Signal(KILL), function) for function in ("spawn", "submit"))
    assert first == second
    assert not first.excuses(replace(first, place=""))


def test_ctrl_c_and_a_failed_call_in_one_function_are_two_causes():
    failed, interrupted = (
        signature("aimed-fail", Fail("EAGAIN")),
        signature("aimed-signal", Signal(SignalName("SIGINT"))),
    )
    assert failed.raised and interrupted.raised
    assert len(grouped([finding(failed), finding(interrupted)])) == 2
