"""When a watched program is hung, and when it is only idle or slow."""

import pytest

BRIEF = {"patience": "0.5s"}
RESTING = "gate, key = os.pipe()\nchildren = [fork(os.read, gate, 1)]\n"


@pytest.mark.parametrize("time", [None, "100s"])
@pytest.mark.parametrize("handler", ["", "stop_with([])\n"])
def test_a_full_pipe_that_nobody_reads_is_a_deadlock(python, time, handler):
    summary = python(f"{handler}subprocess.Popen(['seq', '1000000'], stdout=subprocess.PIPE).wait()", time=time)
    assert "every thread waits with no timeout" in summary.findings[0].breach.text


@pytest.mark.parametrize(("handler", "verdict"), [("stop_with(children)\n", "pass"), ("", "fail")])
def test_a_daemon_that_rests_is_idle_only_if_it_handles_the_stop(python, handler, verdict):
    summary = python(f"{RESTING}{handler}open('up', 'w')\nos.wait()", time="2s", ready="test -e up")
    assert summary.invariants["no-hang"].verdict == verdict


def test_a_program_that_was_ended_while_it_stood_still_has_not_passed(python):
    summary = python("os.waitpid(fork(int), 0)\ndoze()", time="3s")
    assert (summary.verdict, "may have been hung" in summary.reasons[0]) == ("inconclusive", True)


@pytest.mark.parametrize(("handler", "status"), [("stop_with(children)", "pass"), ("", "fail")])
def test_a_runtime_that_catches_every_signal_is_stopped_to_tell_rest_from_deadlock(python, handler, status):
    catching = """
def die_of(number, _):
    os.kill(children[0], signal.SIGKILL), signal.signal(number, signal.SIG_DFL), signal.raise_signal(number)
for name in "HUP INT QUIT TERM USR1 USR2".split():
    signal.signal(signal.Signals["SIG" + name], die_of)
"""
    code = f"{catching}{RESTING}{handler}\nos.wait()"
    assert python(code, contract=BRIEF).invariants["no-hang"].verdict == status


def test_a_daemon_that_waits_for_the_stop_signal_handles_it(python):
    code = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.waitpid(fork(int), 0)
open("up", "w")
signal.sigwait([signal.SIGTERM])
"""
    assert python(code, time="2s", ready="test -e up").verdict == "pass"


def test_a_shell_that_waits_for_its_jobs_can_be_part_of_a_deadlock(shell, broken):
    assert broken(shell("flock lock flock lock true & wait", time="60s")) == {"no-hang"}


def test_jobs_that_keep_ending_well_are_progress(python):
    summary = python("for _ in range(3000):\n    os.waitpid(fork(time.sleep, 0.02), 0)", time="2s", max_workers=1)
    assert summary.invariants["no-hang"].verdict == "pass"


def test_tasks_that_wait_are_a_hang_however_busy_the_producer_is(python, broken):
    code = """
say("produced 0")
stop_with([fork(lambda: say("done 0") or doze())])
for task in range(1, 3000):
    say(f"produced {task}")
    time.sleep(0.01)
"""
    assert broken(python(code, contract=BRIEF)) == {"no-hang"}


@pytest.mark.parametrize(
    "work",
    [
        "[time.sleep(0.01) for _ in iter(lambda end=time.time() + 1.2: time.time() < end, False)], say('done a')",
        "say('started a'), time.sleep(2.2), say('done a')",
        "say('started a'), [0 for _ in iter(lambda: time.process_time() < 1.5, False)], say('done a')",
    ],
    ids=["a slow start", "a task that sleeps", "a task that computes"],
)
def test_what_is_slow_is_not_hung(python, work):
    assert (
        python(f"say('produced a')\nos.waitpid(fork(lambda: ({work})), 0)", contract={"patience": "1s"}).verdict
        == "pass"
    )


def test_a_task_that_is_stuck_while_others_finish_is_no_pass(python):
    code = """
def work():
    for task in range(3000):
        say(f"started {task}"), time.sleep(0.01), say(f"done {task}")
stop_with([fork(lambda: say("started stuck") or doze()), fork(work)])
open("up", "w")
doze()
"""
    summary = python(code, time="4s", ready="test -e up", contract={"patience": "1.5s"})
    assert (summary.verdict, "stuck" in summary.reasons[0]) == ("inconclusive", True)


def test_until_drained_stops_a_daemon_once_its_tasks_are_done(python):
    code = "say('produced a')\nstop_with([fork(lambda: say('done a') or doze())])\ndoze()\nsys.exit(9)"
    summary = python(code, until_drained=True)
    assert (summary.verdict, summary.account.endings) == ("pass", {"exited with 0 after the stop": 1})


def test_a_stop_before_the_tasks_have_drained_is_no_pass(python):
    code = "say('produced a')\nsay('produced b')\nstop_with([fork(lambda: say('done a') or doze())])\ndoze()"
    assert "before its tasks had drained" in " ".join(python(code, until_drained=True, time="1s").reasons)
