"""Which lines a finding names."""

import pytest

from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.faults import KILL, Anchor, Fault, Point, Signal
from forkcheck.model.frames import Frame, own_frames, place_of
from forkcheck.model.history import NOBODY, Born, Called, Executed, Fired, History, Stack, Stall
from forkcheck.model.plan import Collect, Exit, Open, Plan, Submit
from forkcheck.report.story import tell

LIB = "/usr/lib/python3.12"
WAIT = Frame.of(f"{LIB}/threading.py", 355, "wait")
RECV = [Frame.of(f"{LIB}/multiprocessing/connection.py", *place) for place in [(395, "_recv"), (430, "_recv_bytes")]]
MANAGE = Frame.of(f"{LIB}/concurrent/futures/process.py", 424, "run")
OWN = Frame.of("/home/me/a in b/mypool/core.py", 12, "listen")
SEND = Frame.of(f"{LIB}/site-packages/other/channel.py", 80, "send")
DRIVER = Frame.of(f"{LIB}/site-packages/forkcheck/driver/owner.py", 70, "_live")
AIMED = Fault("aimed-kill", "replying", Signal(KILL), Anchor("task-end", 1), Point("before", "write"))


def printed(heading, error):
    frames = (
        f'  File "{LIB}/threading.py", line 9, in run\n    go()\n  File "/src/mypool/core.py", line 31, in deliver\n'
    )
    return f"noise\n{heading}Traceback (most recent call last):\n{frames}    load()\n    ^^^^^^\n{error}\n"


def hung(*events, output="", faults=()):
    stacks = [Stack(0, 0, "futex", [WAIT, DRIVER]), Stack(0, 1, "read", [*RECV, OWN], "feeder"), Stack(1, 0, "read")]
    plan = Plan(1, (Open(), Submit(), Collect(), Exit()), faults)
    events = [Born(0, 0, NOBODY, 10), Born(1, 1, 0, 11), Called(2, 2), *events, Stall(9, True, 0, stacks)]
    return judge(History(plan, Contract(), events=events, output=output))


@pytest.mark.parametrize(
    ("frames", "own"),
    [
        ([WAIT, *RECV, MANAGE, DRIVER], [RECV[0], MANAGE]),
        ([*RECV, OWN, SEND, DRIVER], [OWN, SEND]),
        ([SEND, Frame.of(f"{LIB}/multiprocessing/process.py", 108, "run"), OWN], [SEND]),
        ([WAIT, DRIVER], []),
    ],
)
def test_the_pools_own_frames_come_first(frames, own):
    assert own_frames(frames) == own


def test_a_place_is_the_same_in_a_history_that_has_no_lines():
    old = codec.decode(b'{"process": 0, "thread": 1, "syscall": "read", "frames": ["core.py in listen"]}', Stack)
    assert place_of(old.frames) == place_of([WAIT, OWN]) == "core.py in listen"
    assert old.frames[0].where == "core.py"


def test_a_hang_names_its_threads_their_lines_and_the_commands_of_other_programs():
    breach = hung(Executed(3, 1, "sort -n")).breaches["no-hang"]
    assert breach.where == "mypool/core.py:12"
    assert {"owner, thread feeder: is in read", "  at mypool/core.py:12 in listen", "  $ sort -n"} <= set(
        breach.details
    )


def test_an_aimed_fault_is_told_by_its_line():
    result = hung(Fired(3, 0, [1], [*RECV, SEND]), faults=(AIMED,))
    assert result.breaches["no-hang"].where == "other/channel.py:80"
    plan = Plan(1, (Open(), Submit(), Exit()), (AIMED,))
    assert tell(plan, None, result.landings)[2].endswith("before its write at other/channel.py:80 in send")


@pytest.mark.parametrize(
    ("heading", "error", "line"),
    [
        ("Exception in thread manager:\n", "KeyError: 3", "thread manager died of KeyError: 3"),
        ("Process Worker-1:\n", "OSError: full", "process Worker-1 died of OSError: full"),
        (
            "Exception in thread a:\n",
            "RuntimeError: fails on purpose",
            "thread a died of RuntimeError: fails on purpose",
        ),
    ],
)
def test_a_traceback_is_shown_and_gives_the_line(heading, error, line):
    breach = hung(output=printed(heading, error) * 3).breaches["no-hang"]
    assert (breach.details[-2:], breach.where) == ((line, "  at mypool/core.py:31 in deliver"), "mypool/core.py:31")


def test_an_error_of_the_plans_own_that_the_pool_only_printed_is_left_out():
    assert hung(output=printed("", "RuntimeError: the callback fails on purpose")).breaches == hung().breaches
