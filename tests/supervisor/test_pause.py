"""`replay --pause` leaves a failed run alive and untraced, and nothing afterwards."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from forkcheck.kernel import procfs
from forkcheck.model import codec
from forkcheck.model.faults import KILL, Anchor, Fault, Signal
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit, Task
from forkcheck.model.program import Program
from forkcheck.model.summary import Rate, Replay

SPECIMENS = Path(__file__).parents[1] / "specimens"
OWNER_KILLED = Fault("kill-owner", "running", Signal(KILL), Anchor("task-start", 1), target="owner")
DEADLOCK = Program((sys.executable, "-c", "import subprocess as s; s.Popen(['cat'], stdin=s.PIPE).wait()"))


def plan(batch, *faults):
    return Plan(1, (Open(), batch, Collect(), Shutdown(), Exit()), faults)


FAILURES = {
    "a hang": (f"{SPECIMENS}/no_hang.py:TrustsReplies", "no-hang", plan(Submit(1, (Task("unloadable-result"),)))),
    "orphans": ("futures", "no-orphans", plan(Submit(), OWNER_KILLED)),
    "a run under way": (f"{SPECIMENS}/max_workers.py:OffByOne", "max-workers", plan(Submit(4, (Task("sleep", 9000),)))),
    "a program": ("command", "no-hang", Plan(1, (Open(), Exit()), program=DEADLOCK)),
}
ENDINGS = {
    "Enter": lambda paused: print(file=paused.stdin, flush=True),
    "Ctrl-C": lambda paused: paused.send_signal(signal.SIGINT),
    "SIGKILL": lambda paused: paused.kill(),
    "a killed supervisor": lambda paused: (psutil.Process(paused.pid).children()[0].kill(), paused.stdin.close()),
}


def save(pool, invariant, plan):
    codec.write_json(Path("finding.json"), Replay(pool=pool, invariant=invariant, replays=Rate(9, 9), plan=plan))


@pytest.mark.parametrize(("failure", "ending"), list(zip(FAILURES, ENDINGS, strict=True)))
def test_a_failed_run_is_left_untraced_until_the_user_has_done(workdir, failure, ending):
    save(*FAILURES[failure])
    command = [sys.executable, "-m", "forkcheck", "replay", "finding.json", "--pause"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as paused:
        said = ""
        while "untraced" not in said:
            said += (line := paused.stdout.readline())
            assert line, said
        processes = [psutil.Process(int(pid)) for pid in re.findall(r"^\w+: pid (\d+)$", said, re.MULTILINE)]
        assert len(processes) >= (1 if failure in ("a hang", "orphans") else 2)
        assert {procfs.status_of(thread.id).tracer for each in processes for thread in each.threads()} == {0}
        assert psutil.STATUS_ZOMBIE not in {each.status() for each in processes}
        ENDINGS[ending](paused)
        assert paused.wait(60) == (-signal.SIGKILL if ending == "SIGKILL" else 1)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(processes, 30)[1])


def test_a_plan_that_passes_pauses_nothing(cli):
    save("futures", "no-hang", plan(Submit()))
    done = cli("replay", "finding.json", "--pause", "--times", 1)
    assert (done.returncode, "nothing to pause" in done.stderr) == (3, True)
