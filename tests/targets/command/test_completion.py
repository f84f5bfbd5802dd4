"""How a watched program's end, its output and its recovery are judged."""

import subprocess
import sys

import pytest

from forkcheck.model.contract import Contract
from forkcheck.model.history import NOBODY, Cut, Ended, History, Outcome
from forkcheck.model.plan import Exit, Open, Plan
from forkcheck.model.tree import Tree
from forkcheck.targets.command.books import close_books

SERVER = """
def serve():
    open(f"{os.getpid()}.up", "w").close()
    doze()
children = [fork(serve) for _ in range(2)]
stop_with(children)
for _ in range(300):
    if not children:
        doze()
    children.remove(os.wait()[0])
"""
CRASHES = {"faults": ["kill-busy"], "time": "1s", "max_workers": 2, "seed": 1}
FAILS_TASK = {"worker_death": "fails-task", "patience": "1s"}


@pytest.mark.parametrize(
    ("ending", "expected", "verdict", "text"),
    [
        ("exit 9", None, "inconclusive", "exited with 9"),
        ("exit 9", 9, "pass", "exited with 9"),
        ("exit 0", 9, "inconclusive", "exited with 0"),
        ("kill -USR1 $$", None, "fail", "died of SIGUSR1"),
    ],
)
def test_the_programs_end_counts(shell, ending, expected, verdict, text):
    summary = shell(f"(:); {ending}", expect_exit=expected)
    assert (summary.verdict, summary.account.endings) == (verdict, {text: 1})


def test_the_ending_stands_on_the_verdict_line(cli):
    said = cli("watch", "--", "sh", "-c", "(:); exit 9").stderr
    assert any(line.startswith("INCONCLUSIVE") and "exited with 9" in line for line in said.splitlines())


def test_a_program_that_forks_nothing_is_no_pass(shell):
    assert shell(":").verdict == "inconclusive"


def test_a_crash_at_the_stop_fails(python, broken):
    code = "os.waitpid(fork(int), 0)\nsignal.signal(15, lambda *_: os.abort())\nopen('up', 'w')\ndoze()"
    assert broken(python(code, time="1.5s", ready="test -e up")) == {"no-hang"}


def test_a_crash_that_a_pipeline_hides_is_no_pass(python):
    summary = python("os.waitpid(fork(int), 0)\nos.abort()", ["sh", "-c", '"$@" | cat', "sh"])
    assert (summary.verdict, "died of SIGABRT" in summary.reasons[0]) == ("inconclusive", True)


def test_a_file_that_the_program_puts_into_the_reports_folder_is_not_replaced(cli, workdir):
    done = cli("watch", "--out", "out", "--", "sh", "-c", "(echo mine > out/junit.xml); true")
    assert (done.returncode != 0, "not forkcheck's to replace" in done.stderr) == (True, True)
    assert (workdir / "out" / "junit.xml").read_text() == "mine\n"


def test_output_that_nobody_reads_is_no_finding(workdir):
    command = [sys.executable, "-m", "forkcheck", "watch", "--", "sh", "-c", "(:); exec yes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:
        watch.stdout.readline()
        watch.stdout.close()
    assert watch.returncode == 3


@pytest.mark.parametrize(("check", "status"), [("grep -qx 42 && test -e made", 0), ("grep -qx 43", 1), ("nosuch", 2)])
def test_verify_reads_the_output_which_still_reaches_the_user(cli, check, status):
    done = cli("watch", "--verify", check, "--", "sh", "-c", "(echo 42); touch made; true")
    assert (done.returncode, done.stdout) == (status, "42\n"), done.stderr


def test_dead_workers_that_are_never_reaped_are_no_pass(python):
    code = "os.waitid(os.P_PID, fork(int), os.WEXITED | os.WNOWAIT)\ntime.sleep(0.5)"
    assert python(code, contract={"zombie_grace": "100s"}).invariants["no-zombies"].verdict == "inconclusive"


@pytest.mark.parametrize(("respawn", "verdict"), [("children.append(fork(serve))", "pass"), ("pass", "fail")])
def test_a_program_that_goes_on_gets_back_to_its_workers(python, respawn, verdict):
    summary = python(f"{SERVER}    {respawn}", contract=FAILS_TASK, **CRASHES | {"time": "2s"})
    assert summary.invariants["recovers"].verdict == verdict


def test_a_program_that_goes_on_is_ready_again(python):
    code = f"{SERVER}    open('broken', 'w')\n    children.append(fork(serve))"
    summary = python(code, contract=FAILS_TASK, ready="ls *.up && test ! -e broken", **CRASHES | {"time": "2s"})
    assert "readiness check no longer passes" in summary.findings[0].breach.text


def test_workers_that_die_at_their_start_are_not_forked_without_bound(python, broken):
    code = "for _ in range(500):\n    os.waitpid(fork(os._exit, 1), 0)"
    assert broken(python(code, max_workers=2)) == {"no-respawn-storm"}


def test_tasks_that_wait_out_a_respawn_storm_are_not_lost():
    history = History(Plan(1, (Open(), Exit())), Contract(), end=60 * 10**9)
    history.names = ["a"]
    history.produced.add(0, NOBODY, 0)
    history.events.append(Cut(history.end, "too many respawns"))
    close_books(Tree.of(history), Ended(history.end, "by force", "was killed"))
    assert [outcome for _, outcome, _ in history.outcomes] == [Outcome.ABANDONED]


@pytest.mark.parametrize(("report", "verdict"), [("say produced a", "fail"), (":", "inconclusive")])
def test_failing_workers_with_arguments_of_their_own_may_each_have_a_task(shell, report, verdict):
    script = f"{report}; for turn in $(seq 40); do env false $turn & wait; done; true"
    summary = shell(script, max_workers=1, workers_match="false", contract={"respawn_limit": 5})
    assert summary.invariants["no-respawn-storm"].verdict == verdict


def test_a_kill_spares_the_parent_of_a_single_worker_under_a_wrapper(python):
    code = SERVER.replace("range(2)", "range(1)") + "    children.append(fork(serve))"
    summary = python(code, ["timeout", "--foreground", "100"], ready="ls *.up", **CRASHES | {"time": "2s"})
    assert summary.verdict == "pass"


def test_a_command_that_is_tried_until_it_succeeds_is_no_storm(shell):
    assert shell("for turn in $(seq 150); do env false; done; true", max_workers=2).verdict == "pass"
