"""Each check can fail: every specimen is caught by a small plan, which the sound pool that it spoils passes."""

import re
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

import forkcheck
from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.faults import INT, Actor, Anchor, Fail, Fault, Hold, Place, Point, Signal
from forkcheck.model.plan import (
    Cancel,
    Collect,
    Exit,
    Meet,
    Open,
    Pause,
    Plan,
    SecondPool,
    Settle,
    Shutdown,
    Submit,
    Task,
)
from forkcheck.model.units import SignalName
from forkcheck.model.verdict import INVARIANTS
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order

FOLDER = Path(__file__).with_name("specimens")
CATALOGUE = tomllib.loads((FOLDER / "catalogue.toml").read_text())
SPECIMENS, SOUND = CATALOGUE["specimens"], CATALOGUE["sound"]

# A hold keeps a window open for a time, not until an event. On a busy machine the other side may not get there.
ATTEMPTS = 10
HOLD = Hold(200)
TERM, WINCH = SignalName("SIGTERM"), SignalName("SIGWINCH")
KILL = Signal(SignalName("SIGKILL"))
MANAGER, FIRST_WORKER, SECOND_WORKER = Actor("owner", 0, 1), Actor("worker", 1), Actor("worker", 2)
OWNER, BIRTH, CLAIM = Actor("owner", 0), Anchor("birth"), "set_running_or_notify_cancel"


def plan(workers, *steps, faults=(), **settings):
    return Plan(workers, (Open(), *steps, Exit()), tuple(faults), **settings)


def recovering(workers, *steps, **settings):
    return plan(workers, *steps, Collect(), Settle(), Meet(), Shutdown(), **settings)


def aim(action, anchor, side, syscall, nth=1, actor=None, target="here"):
    kind = {Hold: "aimed-hold", Fail: "aimed-fail"}.get(
        type(action), "aimed-kill" if action == KILL else "aimed-signal"
    )
    return Fault(kind, "running", action, anchor, Point(side, syscall, nth, actor), target=target)


def hold_and_kill(target, *point):
    return [aim(HOLD, *point), aim(KILL, *point, target=target)]


def at_place(action, actor, *place, nth=1):
    kind = "place-pause" if isinstance(action, Hold) else "place-interrupt"
    return Fault(kind, "running", action, Anchor("call"), Point("before", None, nth, actor, Place(*place)))


def killed_replying(side, nth):
    return recovering(1, Submit(2), faults=[aim(KILL, Anchor("task-end", 1), side, "write", nth)])


def owner_dies_at_setup(nth):
    return plan(1, Submit(), Collect(), faults=hold_and_kill("owner", BIRTH, "before", "setup", nth, FIRST_WORKER))


QUEUE_UP = aim(HOLD, BIRTH, "before", "write", 1, MANAGER)
"""Lets the caller submit all its tasks before the first is sent. A hold at the fork would keep the GIL."""
OVERTAKEN = Hold(10_000, "next call")
CRASH = Task("sigkill")

MEETING = plan(3, Meet(), Shutdown())
BURST = plan(2, Submit(8, (Task("sleep", 30),)), Collect(), Shutdown())
CRASHING = recovering(2, Submit(1, (CRASH,)))
LIVES = plan(1, Submit(), Collect(), Settle(), Shutdown(), lives=3)
BAD_START = plan(1, Submit(), Settle(), Collect(), Shutdown(), initializer="dies")
OWNER_TERMINATED = plan(
    1,
    Submit(1, (Task("block"),)),
    Collect(),
    faults=[Fault("term-owner", "running", Signal(TERM), Anchor("task-start", 1), target="owner")],
)
FAILED_FORK = recovering(2, Submit(5), faults=[QUEUE_UP, aim(Fail("EAGAIN"), BIRTH, "before", "fork", 2, MANAGER)])
BROKEN_PIPE = recovering(
    2, Meet(), Submit(5), faults=hold_and_kill("workers", Anchor("call", 2), "before", "write", 1, MANAGER)
)
HALF_REPLY = killed_replying("before", 2)
DEATH_AT_START = recovering(1, Submit(), faults=[aim(KILL, BIRTH, "before", "setup", 1, FIRST_WORKER)])


class Case(NamedTuple):
    plan: Plan
    evidence: str
    twin: str = "resident.py:Resident"


PREFORK = "prefork.py:Prefork"
UNANSWERED = r"result\(\) of task \d+ never returns: every thread waits with no timeout"
ZOMBIE = r"Worker \d+ \(pid \d+\) died of SIGKILL at .*, and the owner does not reap it"
ORPHAN = r"The owner died of SIGKILL at .*, and is outlived by 1 process for good"
SHRUNKEN = "Of 2 tasks that wait for each other, 1 ran at once after the faults"
STORM = r"\d+ processes died before their first task within .*, and the pool forks on"

CASES = {
    "CountsTheProducer": Case(BURST, "3 workers are alive .* in a pool of 2", PREFORK),
    "LeavesItsChildren": Case(OWNER_TERMINATED, "The owner died of SIGTERM .* outlived by 1 process", PREFORK),
    "NeverWaits": Case(BURST, "10 workers are alive .* in a pool of 2", PREFORK),
    "WaitsAfterEachFork": Case(MEETING, "Of 3 tasks that wait for each other, 1 ran at once in an idle pool", PREFORK),
    "SwapsTheBranches": Case(BURST, r"The owner exited with 0 .* outlived by \d+ process", PREFORK),
    "OffByOne": Case(BURST, "3 workers are alive .* in a pool of 2"),
    "TrialFork": Case(MEETING, r"(?s)4 workers are alive .* in a pool of 3.*never ran a task: worker 4 "),
    "EarlyReplacement": Case(BURST, "3 workers are alive .* in a pool of 2", "resident.py:Replenishing"),
    "UncountsFailedFork": Case(FAILED_FORK, "3 workers are alive .* in a pool of 2"),
    "UncountsTwice": Case(BROKEN_PIPE, "3 workers are alive .* in a pool of 2"),
    "ReapsTooSoon": Case(
        plan(1, Meet(), Shutdown(), Settle(), faults=[aim(HOLD, Anchor("call", 2), "before", "exit", 1, FIRST_WORKER)]),
        "Worker 1 .* the owner (does not reap|has not reaped) it",
    ),
    "ForgetsOnBrokenPipe": Case(BROKEN_PIPE, ZOMBIE),
    "ForgetsOnHalfReply": Case(HALF_REPLY, ZOMBIE),
    "SkipsTheDeadAtShutdown": Case(
        plan(1, Meet(), Shutdown(), faults=hold_and_kill("workers", Anchor("call", 2), "after", "read", 1, MANAGER)),
        "died of SIGKILL .* has not reaped it when the waiting shutdown returns",
    ),
    "KillsMissingGroup": Case(DEATH_AT_START, ZOMBIE),
    "PoliteDeathSignal": Case(plan(1, Submit(), Collect(), handlers=(TERM,)), "exited with 0 .* outlived by 1 process"),
    "LateDeathSignal": Case(owner_dies_at_setup(1), ORPHAN),
    "LooksBeforeAsking": Case(owner_dies_at_setup(2), ORPHAN),
    "ExpectsInit": Case(owner_dies_at_setup(1), ORPHAN),
    "SilentRetry": Case(CRASHING, "Task 0 starts 2 times, and the contract allows 0 retries"),
    "MiscountsRetries": Case(CRASHING, "Task 0 fails with retries to spare: WorkerLost", "resident.py:Retrying"),
    "AnswersInOrder": Case(
        plan(2, Submit(2, (Task("sleep", 200), Task())), Collect(), Shutdown()), "Task 0 gets task 1's value"
    ),
    "DropsLastChunk": Case(plan(2, Submit(5, via="map", chunk=2), Shutdown()), "ends without a result for task 4"),
    "FailsTheBacklog": Case(
        recovering(1, Submit(3, (CRASH, Task(), Task())), faults=[QUEUE_UP]), r"(?s)never started fail.*tasks: 1, 2"
    ),
    "ClaimsAfterSending": Case(
        plan(1, Submit(), Pause(50), Cancel(), Collect(), Shutdown(), faults=[QUEUE_UP]),
        "Task 0 is reported as cancelled, but it ran in worker 1",
    ),
    "ResendsOnHalfReply": Case(HALF_REPLY, "Task 0 starts 2 times"),
    "FailsAllOnFailedFork": Case(FAILED_FORK, "though no fault struck worker 1|never started fail"),
    "KeepsHalfReply": Case(HALF_REPLY, "Task 1 fails, though no fault struck worker 2 .* UnpicklingError"),
    "TrustsReplies": Case(plan(1, Submit(1, (Task("unloadable-result"),)), Collect(), Shutdown()), UNANSWERED),
    "BlockingBell": Case(
        plan(1, Submit(1000), Collect(), Shutdown(), faults=[QUEUE_UP]), r"(?s)submit\(\) never returns.* in enqueue"
    ),
    "SwallowsBrokenPipe": Case(BROKEN_PIPE, UNANSWERED),
    "DropsTaskOnFailedFork": Case(FAILED_FORK, UNANSWERED),
    "SharedReplyLock": Case(
        HALF_REPLY,
        rf"(?s){UNANSWERED}.*worker 2: .*last taker, worker 1, has died",
    ),
    "HoldsBothEnds": Case(HALF_REPLY, rf"(?s){UNANSWERED}.*owner, thread Thread-1 .* in read_some"),
    "WaitsForGreeting": Case(
        DEATH_AT_START,
        rf"(?s){UNANSWERED}.*owner, thread Thread-1 .* in fork",
    ),
    "ShortWrite": Case(
        recovering(
            1,
            Submit(1, (Task(result_bytes=4_000_000),)),
            faults=[aim(Signal(WINCH), Anchor("task-end", 1), "before", "write", 2)],
            handlers=(WINCH,),
        ),
        rf"(?s){UNANSWERED}.*owner, thread Thread-1 .* in read_some",
    ),
    "HushesLate": Case(
        plan(1, Pause(50), Submit(), Collect(), Shutdown(), faults=[aim(HOLD, BIRTH, "before", "read", 1, MANAGER)]),
        UNANSWERED,
    ),
    "RingsBeforeClosing": Case(
        plan(1, Meet(), Shutdown(), faults=[aim(HOLD, Anchor("call", 2), "after", "write")]),
        r"shutdown\(\) never returns",
    ),
    "TermAtStart": Case(
        plan(
            1,
            Submit(2),
            Collect(),
            Shutdown(),
            faults=[aim(HOLD, BIRTH, "before", "setup", 1, SECOND_WORKER)],
            handlers=(TERM,),
        ),
        r"(?s)shutdown\(\) never returns.* in reap",
        "resident.py:Replenishing",
    ),
    "BuriesTwice": Case(BROKEN_PIPE, UNANSWERED),
    "LockedHeartbeat": Case(killed_replying("before", 1), rf"(?s){UNANSWERED}.*last taker, worker 1, has died"),
    "TrustsHeader": Case(HALF_REPLY, UNANSWERED),
    "FailsFinishedTask": Case(killed_replying("after", 2), UNANSWERED),
    "LooksThenClaims": Case(
        recovering(
            1,
            Submit(),
            Settle(),
            Cancel(),
            faults=[at_place(OVERTAKEN, MANAGER, "concurrent.futures._base", CLAIM, f"def {CLAIM}(self):", "start")],
        ),
        "Task 0 is reported as cancelled, but it ran in worker 1",
    ),
    "CopiesThenClears": Case(
        recovering(
            1,
            Settle(),
            Submit(),
            faults=[
                at_place(OVERTAKEN, MANAGER, "no_hang", "dispatch", "self.backlog += self.inbox.copy()", "after copy")
            ],
        ),
        UNANSWERED,
    ),
    "LocksBeforeTry": Case(
        plan(
            1,
            Submit(),
            faults=[at_place(Signal(INT), OWNER, "no_hang", "enqueue", "self.lock.acquire()", "after acquire")],
        ),
        "The interpreter's exit never returns",
    ),
    "WaitsThroughCtrlC": Case(
        recovering(
            1,
            Submit(),
            faults=[
                at_place(
                    Signal(INT), FIRST_WORKER, "channel", "read_some", "return self.end.recv(most)", "after recv", nth=2
                )
            ],
        ),
        UNANSWERED,
    ),
    "AwaitsEachReply": Case(MEETING, "Of 3 tasks that wait for each other, 1 ran at once in an idle pool"),
    "OneTaskForEachRing": Case(
        plan(12, Meet(), Shutdown()), r"Of 12 tasks that wait for each other, \d+ ran at once in an idle pool"
    ),
    "ForksInConstructor": Case(
        Plan(1, (Open(by="thread"), Submit(1, (Task("sleep", 100),)), Collect(), Shutdown(), Exit())),
        "Though nothing has harmed the pool, task 0 fails",
    ),
    "CallsBackUnderLock": Case(
        plan(1, Submit(3, (Task("sleep", 20),), callback="quick"), Submit(by="callback"), Collect(), Shutdown()),
        r"submit\(\) never returns",
    ),
    "SwallowsInputError": Case(
        plan(1, Submit(2, via="map", input="raising"), Meet(), Shutdown()), "The map ends without a result for task 1"
    ),
    "WaitsForAllChildren": Case(plan(1, SecondPool(stays=True), Shutdown()), r"shutdown\(\) (never|does not) return"),
    "NeverReplaces": Case(CRASHING, SHRUNKEN),
    "ShrinksOnFailedFork": Case(FAILED_FORK, SHRUNKEN),
    "ShrinksOnBrokenPipe": Case(BROKEN_PIPE, SHRUNKEN),
    "ClosesOnFailedFork": Case(FAILED_FORK, "fails or refuses new tasks: RuntimeError: the pool is shut down"),
    "ReplacesAtOnce": Case(BAD_START, STORM),
    "RetriesUntilReady": Case(BAD_START, STORM),
    "LeaksPipe": Case(LIVES, "left with more descriptors"),
    "LeaksOnCrash": Case(plan(1, Submit(1, (CRASH,)), Collect(), Settle(), Shutdown(), lives=3), "more descriptors"),
    "LeaksThread": Case(LIVES, "left with more threads"),
    "LeaksSharedMemory": Case(LIVES, "left with more shared mappings"),
    "LeaksOnFailedFork": Case(
        plan(
            1,
            Submit(),
            Collect(),
            Settle(),
            Shutdown(),
            lives=3,
            # Each life has a manager of its own. A fault that belongs to the last step does not lapse before it.
            faults=[
                aim(Fail("EAGAIN"), Anchor("birth", 5), "before", "fork", 1, Actor("owner", 0, life))
                for life in (1, 2, 3)
            ],
        ),
        "left with more descriptors",
    ),
}


def supervisor_of(name):
    return Supervisor(target_of(str(FOLDER / name), None))


def run(supervisor, entry, plan):
    contract = codec.convert(entry.get("contract", {}), Contract, "contract")
    return supervisor.run(Order(plan, contract, time.monotonic() + 120))


def evidence(result, invariant):
    breach = result.breaches[invariant] if invariant in result.findings else None
    return "\n".join([breach.text, *breach.details]) if breach else ""


@pytest.fixture(scope="module")
def sound_supervisors():
    with ExitStack() as exits:
        yield {name: exits.enter_context(supervisor_of(name)) for name in SOUND}


@pytest.mark.parametrize("name", SPECIMENS)
def test_specimen_is_caught(name):
    entry, case = SPECIMENS[name], CASES[name.partition(":")[2]]
    with supervisor_of(name) as supervisor:
        for _ in range(ATTEMPTS):
            result = run(supervisor, entry, case.plan)
            if re.search(case.evidence, evidence(result, entry["invariant"])):
                return
    pytest.fail(f"not caught as expected: {result.breaches or result.doubt or 'it passes'}")


@pytest.mark.parametrize("name", SPECIMENS)
def test_sound_pool_passes_the_same_plan(name, sound_supervisors):
    case = CASES[name.partition(":")[2]]
    for _ in range(ATTEMPTS):
        result = run(sound_supervisors[case.twin], SOUND[case.twin], case.plan)
        assert not result.breaches
        if not result.doubt:
            break
    assert result.verdicts[SPECIMENS[name]["invariant"]].status == "pass"


def test_worker_that_exits_at_birth_is_caught_every_time():
    once = plan(1, Submit(), Collect(), Shutdown())
    with supervisor_of("max_workers.py:TrialFork") as supervisor:
        assert [run(supervisor, {}, once).findings for _ in range(100)] == [["max-workers"]] * 100


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.long
def test_search_raises_no_false_alarm(name, workdir):
    scenarios = ["aimed", "places", "calls", "chaos", "leaks"]
    summary, _ = forkcheck.run(*scenarios, pool=str(FOLDER / name), seed=1, runs=48, jobs=1, **SOUND[name])
    assert summary.findings == []
    assert summary.invariants["recovers"].passed


def test_benchmark_times_both_sides(workdir):
    script = FOLDER.with_name("benchmarks") / "races.py"
    command = [sys.executable, script, "OffByOne", "--baseline", "all", "--cap", "120", "--jobs", "1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"\| max_workers.py:OffByOne \| max-workers \|  \| [\d.]+ \| [\d.]+ \(\d+\) \|", printed)


def test_catalogue_is_whole_and_balanced():
    defined = {
        f"{path.name}:{name}"
        for path in FOLDER.glob("*.py")
        for name in re.findall(r"^class ([A-Z]\w+)\((?:Resident|Re\w+ing|Prefork|_\w+)\)", path.read_text(), re.M)
    }
    assert defined - SOUND.keys() == SPECIMENS.keys()
    assert {name.partition(":")[2] for name in SPECIMENS} == CASES.keys()
    assert {entry["invariant"] for entry in SPECIMENS.values()} == set(INVARIANTS)
    assert 2 * sum("race" in entry for entry in SPECIMENS.values()) >= len(SPECIMENS) >= 30
