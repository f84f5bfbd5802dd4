import pytest

from forkcheck.model.errors import UsageError

SERVER = 'trap "kill \\$!; wait; exit 0" TERM\nsleep 600 &\n: > up\nwait'
SAY = 'say() { echo "$@" >> "$FORKCHECK_EVENTS"; }; '


def test_the_load_comes_once_the_program_is_ready_and_the_stop_after_it(shell):
    summary = shell(SERVER, ready="test -e up", load=SAY + "test -e up && say produced 1 && say done 1")
    assert (summary.verdict, summary.account.tasks["done"]) == ("pass", 1)
    assert list(summary.account.workers) == ["sleep 600"]


def test_a_request_that_fails_with_no_fault_is_lost(shell, broken):
    summary = shell(SERVER, ready="test -e up", load=SAY + "say produced 1; say done 1; say produced 2; say failed 2")
    assert (broken(summary), summary.account.ids["lost"]) == ({"exactly-once"}, ["2"])


def test_a_load_that_fails_is_a_finding(shell):
    (finding,) = shell(SERVER, ready="test -e up", load="exit 7").findings
    assert "the load command ended with status 7" in finding.breach.text


def test_a_load_that_cannot_be_run_is_a_usage_error(shell):
    with pytest.raises(UsageError, match="nonesuch"):
        shell(SERVER, load="nonesuch")
