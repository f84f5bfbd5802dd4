"""What a watched program says of its tasks, and what is made of it."""

import os
import shutil
import subprocess
import sys

import pytest

import forkcheck
from forkcheck.report import stored

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
CONSUMER = """
queue, feed = os.pipe()
def consume():
    while True:
        task = os.read(queue, 1).decode()
        say(f"started {task}")
        if task == "a" and not os.path.exists("tried"):
            open("tried", "w").close()
            doze()
        say(f"done {task}")
for task in "abc":
    say(f"produced {task}")
    os.write(feed, task.encode())
children = [fork(consume)]
stop_with(children)
for _ in range(20):
    children.remove(os.wait()[0])
    if REQUEUE and not os.path.exists("again"):
        open("again", "w").close()
        os.write(feed, b"a")
    children.append(fork(consume))
"""


def test_each_task_ends_in_one_column(shell):
    summary = shell("""
        for id in a b c d e; do say produced $id; done
        (say done a); (say failed b); (say started c; say done c); (say done c)
        (say started e; say failed e; say started e; say done e); true
    """)
    assert summary.account.produced == 5
    assert summary.account.ids == {"done": ["a", "e"], "failed": ["b"], "repeated": ["c"], "lost": ["d"], "queued": []}
    assert summary.findings[0].breach.details[0] == "lost: d"


def test_a_second_run_of_a_finished_task_fails(shell, broken):
    assert broken(shell("say produced a; (say done a); (say done a); true")) == {"exactly-once"}


@pytest.mark.parametrize(("after", "verdict"), [(":", "fail"), ("(say started a; say done a)", "pass")])
def test_a_death_that_forkcheck_did_not_cause_excuses_no_loss(shell, after, verdict):
    assert shell(f"say produced a; (say started a; exit 1); {after}; true").verdict == verdict


@pytest.mark.parametrize(
    ("requeue", "each", "verdict", "column"),
    [(False, 1, "pass", "lost"), (False, 0, "fail", "lost"), (True, 0, "pass", "repeated")],
)
def test_a_kill_may_cost_the_task_in_hand_and_that_is_still_shown(python, requeue, each, verdict, column):
    contract = {"tasks_per_death": each, "patience": "1.5s"}
    code = CONSUMER.replace("REQUEUE", str(requeue))
    summary = python(code, faults=["kill-busy"], until_drained=True, contract=contract, seed=1)
    assert (summary.verdict, "a" in summary.account.ids[column]) == (verdict, True), summary.reasons


def test_a_killed_task_is_lost_though_its_start_was_never_reported(python):
    code = CONSUMER.replace("REQUEUE", "False").replace('say(f"started {task}")', "pass")
    contract = {"tasks_per_death": 0, "patience": "1.5s"}
    summary = python(code, faults=["kill-all"], ready="test -e tried", until_drained=True, contract=contract, seed=1)
    assert (summary.verdict, "a" in summary.account.ids["lost"]) == ("fail", True)


@pytest.mark.parametrize(("each", "status"), [(1, "pass"), (0, "fail")])
def test_the_stop_may_cut_off_a_task_unless_none_may_be_lost(python, each, status):
    code = CONSUMER.replace("REQUEUE", "False")
    summary = python(code, time="2s", ready="test -e tried", contract={"tasks_per_death": each})
    assert summary.invariants["exactly-once"].verdict == status
    assert (summary.account.ids["lost"], summary.account.ids["queued"]) == (["a"], ["b", "c"])


@pytest.mark.parametrize(
    ("script", "quote"),
    [
        ("say produced a; (say finished a)", "'finished a'"),
        ("say produced a; (say done a; say done)", "'done'"),
        ('echo produced a > "$FORKCHECK_EVENTS"; echo produced b > "$FORKCHECK_EVENTS"; (say done b)', "truncated"),
        ('say produced a; (say done a); rm "$FORKCHECK_EVENTS"', "removed"),
        ("say produced a; say produced a; (say done a)", "'a' is produced twice"),
        ("say produced 1; (say done 1 in 3 ms)", "'1 in 3 ms' was never produced"),
    ],
)
def test_events_that_are_not_understood_are_quoted_and_decide_nothing(shell, script, quote):
    summary = shell(f"{script}; true")
    assert (summary.verdict, quote in summary.reasons[0]) == ("inconclusive", True)


def test_lines_are_read_as_people_write_them(shell):
    summary = shell(r"""
        printf '\357\273\277Produced a\r\n\r\nproduced  b \n' >> "$FORKCHECK_EVENTS"
        (printf 'done a' >> "$FORKCHECK_EVENTS"); (printf 'DONE\tb' >> "$FORKCHECK_EVENTS"); true
    """)
    assert (summary.verdict, summary.account.ids["done"]) == ("pass", ["a", "b"])


@pytest.mark.parametrize(
    "code",
    [
        "report = say",
        "held = os.open(os.environ['FORKCHECK_EVENTS'], os.O_WRONLY | os.O_APPEND)\n"
        "report = lambda line: os.write(held, line.encode() + b'\\n')",
        "held = os.dup2(os.open(os.environ['FORKCHECK_EVENTS'], os.O_WRONLY | os.O_APPEND), 9)\n"
        "report = lambda line: [os.write(held, part) for part in (line.encode(), b'\\n')]",
        "import threading\nheld = open(os.environ['FORKCHECK_EVENTS'], 'a', buffering=1)\n"
        "report = lambda line: [(t := threading.Thread(target=held.write, args=[line + '\\n'])).start(), t.join()]",
    ],
    ids=["opened for each line", "held", "copied, and a line in two writes", "by another thread"],
)
def test_each_line_is_known_by_its_writer(python, workdir, code):
    work = """
def work(name):
    for turn in range(30):
        report(f"started {name}-{turn}")
        report(f"done {name}-{turn}")
for pid in [fork(work, name) for name in (1, 2, 3)]:
    os.waitpid(pid, 0)
"""
    summary = python(code + work)
    history = stored.history_in(workdir / "out", summary.sample)
    assert len(history.started) == 90
    assert all(history.names[task].startswith(f"{process}-") for task, process, _ in history.started)


def test_a_descriptor_for_the_event_file_behaves_like_any_other(python):
    code = """
path = os.environ["FORKCHECK_EVENTS"]
before = set(os.listdir("/proc/self/fd"))
for flag in (0, os.O_CLOEXEC):
    import ctypes
    descriptor = ctypes.CDLL(None).open(path.encode(), os.O_WRONLY | os.O_APPEND | flag)
    assert os.get_inheritable(descriptor) == (not flag)
    os.close(descriptor)
assert set(os.listdir("/proc/self/fd")) == before
os.waitpid(fork(say, "done a"), 0)
"""
    assert python(code).verdict == "pass"


@pytest.mark.skipif(not shutil.which("php"), reason="PHP is not installed")
def test_php_can_report(workdir):
    say = 'file_put_contents(getenv("FORKCHECK_EVENTS"), "%s\\n", FILE_APPEND);'
    code = f"{say % 'produced a'} {say % 'produced b'} if (!pcntl_fork()) {{ {say % 'done a'} exit; }} pcntl_wait($_);"
    assert forkcheck.watch(["php", "-r", code], out="out").summary.account.ids["lost"] == ["b"]


def test_the_other_commands_may_report_too(shell):
    say = 'echo {} >> "$FORKCHECK_EVENTS"'.format
    commands = {"setup": say("produced a"), "ready": f"{say('done b')}; touch up", "teardown": say("done c")}
    summary = shell("until [ -e up ]; do sleep 0.01; done; (say done a); true", **commands)
    assert (summary.verdict, summary.account.ids["done"]) == ("pass", ["a", "b", "c"])


@needs_root
def test_a_worker_that_drops_root_has_the_files_and_a_stranger_has_not(workdir):
    code = """
import os, sys
if not os.fork():
    os.setgid(65534), os.setuid(65534)
    open(os.environ["FORKCHECK_SCRATCH"] + "/file", "w").close()
    with open(os.environ["FORKCHECK_EVENTS"], "a") as file:
        file.write("done a\\n")
    os._exit(0)
assert os.wait()[1] == 0
print(os.environ["FORKCHECK_EVENTS"], os.environ["FORKCHECK_SCRATCH"], flush=True)
sys.stdin.read()
"""
    command = [sys.executable, "-m", "forkcheck", "watch", "--", sys.executable, "-c", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, env=os.environ | {"TMPDIR": "/tmp"}) as watch:
        events, scratch = watch.stdout.readline().split()
        listing = subprocess.run(["ls", os.path.dirname(events)], user=65533, cwd="/", capture_output=True)
        using = subprocess.run(["touch", events, f"{scratch}/own"], user=65533, cwd="/", capture_output=True)
        has_acl = "system.posix_acl_access" in os.listxattr(os.path.dirname(events))
        said = watch.communicate()[1]
    assert (watch.returncode, "1 done" in said) == (0, True)
    assert listing.returncode
    assert using.returncode or not has_acl
