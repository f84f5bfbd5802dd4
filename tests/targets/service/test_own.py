"""A service of the user's own. Each flaw in it shows that a check can fail."""

import json
from pathlib import Path

import pytest

from forkcheck.triage.rounds import round_of

RELOADS = ("reload",) * 4


def test_a_sound_server_passes_and_its_table_is_in_every_report(cli, server, workdir):
    arguments = ["--option", "colour=[1, 2]", "--runs", 2, "--jobs", 1, "--out", "out"]
    done = cli("run", "--pool", server(), *arguments)
    assert done.returncode == 3, "two runs do not exercise every event"
    assert "a kill of a busy worker  1 | 1  0 | 0  0 | 0     0 | 0    1 | 1" in done.stdout
    assert "side by side: colour=1 | colour=2" in done.stdout
    answers = json.loads((workdir / "out/summary.json").read_text())["account"]["answers"]
    assert [(answer["options"], answer["failed"]) for answer in answers] == [("colour=1", 1), ("colour=2", 1)]
    assert "<th>a kill of a busy worker</th>" in next((workdir / "out").glob("*.html")).read_text()


def test_it_comes_through_every_event(play, server):
    played = play(server(), "kill-idle", "kill-all", "restart", "early-stop", "early-reload", *RELOADS)
    assert (played.breaches, "no-leaks" in played.passed) == ({}, True)


@pytest.mark.parametrize(
    ("old", "new", "events", "invariant", "text"),
    [
        ("os.close(reading)", "pass", RELOADS, "no-leaks", "With its reloads, the master is left with more"),
        ("os.close(leashes.pop(pid))", "pass", ["kill-busy"], "recovers", "The service is left with"),
        ("os.close(leashes.pop(pid))", "sys.exit(5)", ["kill-busy"], "recovers", "the master exited with 5"),
        ("os.close(leashes.popitem()[1])", "os.kill(leashes.popitem()[0], 9)", ["restart"], "exactly-once", "restart"),
        ("received != signal.SIGCHLD", "received == signal.SIGTERM", ["reload"], "no-hang", "A reload does not end"),
        (
            "len(leashes) < size",
            "len(leashes) < (size := size + (received == signal.SIGHUP and not leashes))",
            ["reload", "kill-idle"],
            "max-workers",
            "workers are alive",
        ),
    ],
)
def test_a_flaw_is_found(play, server, old, new, events, invariant, text):
    contract = {"patience": "1s"} if "left with" in text and invariant == "recovers" else {}
    assert text in play(server(old, new), *events, contract=contract).breaches[invariant].text


def test_a_failure_is_cut_down_to_its_own_event_at_once(play, server):
    path = server("os.close(leashes.pop(pid))", "sys.exit(5)")
    failure = play(path, "reload", "kill-busy", "restart").failure("recovers")
    alone = round_of(failure)
    assert (alone.operations, len(alone.steps), [fault.anchor.step for fault in alone.faults]) == ([], 9, [2])


def test_a_leak_at_only_some_reloads_is_found(play, server):
    leak = "received == signal.SIGHUP and (odd := not locals().get('odd')) and os.pipe()"
    path = server("while leashes and", f"{leak}\n        while leashes and")
    assert "no-leaks" in play(path, *RELOADS * 2).breaches


def test_a_master_that_never_gives_up_on_a_failing_application_is_found(play, server):
    path = server("    while reading not", "    __import__('time').sleep(0.3)\n    os._exit(1)\n    while reading not")
    assert "no-respawn-storm" in play(path, "bad-start", contract={"respawn_limit": 0}).breaches


def test_a_program_that_the_master_runs_is_no_worker(play, server):
    run = "    __import__('subprocess').run(['sh', '-c', 'true', sys.executable])\n        received = signal.sigwait"
    assert play(server("    received = signal.sigwait", run), "kill-master").breaches == {}


def test_at_least_once_excuses_no_loss(play, server):
    played = play(server(), "kill-master", contract={"delivery": "at-least-once"})
    assert played.breaches["exactly-once"].text.startswith("A kill of the master costs")


def test_a_long_temporary_folder_does_not_overflow_a_sockets_path(play, server, tmp_path, monkeypatch):
    (folder := tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert play(server(), "kill-busy").breaches == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('start = ["server"]', "it must use {socket}"),
        ('strat = ["{socket}"]', "start"),
        ('start = ["{socket}"]\nfiles = {"../x" = ""}', "plain name"),
        ('start = ["{socket}"]\ncontract = {may_lose = ["relaod"]}', "reload"),
        ('start = ["{program}", "{socket}"]\nprogram = "nonesuch"\ninstall = "apt install it"', "apt install it"),
        ('start = ["false", "{socket}"]', "the master ended with status 1"),
        ('start = ["false", "{socket}", "{backnd}"]', "did you mean 'backend'?"),
        ('start = ["false", "{socket}", "--to={backnd}"]', "left as they are: {backnd}"),
    ],
)
def test_a_wrong_file_is_a_usage_error(cli, workdir, text, cause):
    (workdir / "mine.toml").write_text(text)
    done = cli("run", "--pool", "mine.toml", "--jobs", 1)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_server_that_cannot_do_one_task_is_an_error_that_quotes_it(cli, server):
    path = server("answer(listener.accept()[0], app)", "with listener.accept()[0]: print('no route', flush=True)")
    done = cli("run", "--pool", path, "--jobs", 1)
    assert (done.returncode, "cannot do one task" in done.stderr, "  no route" in done.stderr) == (2, True, True)


def test_a_socket_may_be_bound_by_a_relative_path(play, server):
    assert play(server("bind(path)", "bind(os.path.relpath(path))"), "kill-idle").breaches == {}


ROLLING = """
        if received == signal.SIGHUP:
            for old in list(leashes):
                start_worker(listener, app, leashes)
                os.close(leashes.pop(old))
                os.waitpid(old, 0)
                __import__("time").sleep(0.2)
            continue
        while leashes and"""


def test_a_rolling_reload_during_start_up_lasts_until_the_last_old_worker_has_gone(play, server):
    path = server("\n        while leashes and", ROLLING)
    source = Path(path).with_suffix(".py")
    slowly = "size:\n            __import__('time').sleep(0.1)\n"
    source.write_text(source.read_text().replace("size:\n", slowly))
    assert play(path, "early-reload").breaches == {}


def test_an_option_becomes_a_flag(cli, workdir):
    start = ["sh", "-c", 'echo "$@"; exit 1', "{socket}", "{options}"]
    (workdir / "mine.toml").write_text(f'start = {json.dumps(start)}\noption_format = "--{{name}}={{value}}"')
    options = ["--option=a_b=c_d", "--option=off=false", "--option=on=true"]
    assert "status 1: --a-b=c_d --on\n" in cli("run", "--pool", "mine.toml", "--jobs", 1, *options).stderr
