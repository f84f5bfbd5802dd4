"""Each built-in service, against the real program."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import forkcheck
from forkcheck.config import Campaign
from forkcheck.model.contract import Subject
from forkcheck.model.faults import KILL as SIGKILL
from forkcheck.model.faults import Anchor, Fault, Signal
from forkcheck.model.service import built_in_services, read_service
from forkcheck.search.service_plans import EVENTS

KILL, MASTER = "a kill of a busy worker", "a kill of the master"
SOUND = {"max-workers", "no-zombies", "no-orphans", "exactly-once", "no-hang", "parallel", "recovers"}
GRACEFUL = {"process_control_timeout": "60s"}


def test_each_file_is_valid():
    names = {name for name, path in built_in_services().items() if read_service(path).description}
    assert names == {"celery", "dramatiq", "gunicorn", "nginx", "php-fpm", "rq", "uvicorn"}


@pytest.mark.parametrize(
    ("pool", "options", "events"),
    [
        ("nginx", {}, ["reload", "upgrade", "restart", "quick-restart", "early-stop", "early-reload", "kill-idle"]),
        ("php-fpm", GRACEFUL, ["reload", "restart", "quick-restart", "kill-idle"]),
        ("gunicorn", {}, ["poison", "kill-logging"]),
        ("uvicorn", {}, []),
    ],
)
def test_a_server_fails_requests_only_where_it_may(play, pool, options, events):
    played = play(pool, "kill-busy", "kill-master", *events, options=options)
    assert (played.breaches, played.passed) == ({}, SOUND)
    assert len(played.answers) == 2 + len(events)
    assert min(played.answers[KILL].failed, played.answers[MASTER].failed) >= 1
    seamless = ("a reload", "a new master's takeover")
    assert not any(answer.failed for event, answer in played.answers.items() if event in seamless)


def test_php_fpm_cuts_requests_off_at_a_reload_by_default(play):
    breach = play("php-fpm", "reload").breaches["exactly-once"]
    assert breach.text.startswith("A reload costs")
    assert '"reload"' in breach.permit
    assert play("php-fpm", "reload", contract={"may_lose": ["reload"]}).breaches == {}


def test_rq_loses_a_killed_job_unless_it_has_retries(play):
    plain, retried = (play("rq", "kill-busy", "stuck", options={"retries": retries}) for retries in (0, 1))
    assert (plain.breaches, plain.passed, retried.breaches) == ({}, SOUND, {})
    assert [(each.answers[KILL].lost, each.answers[KILL].repeated) for each in (plain, retried)] == [(1, 0), (0, 1)]


def test_dramatiq_delays_a_killed_task_and_loses_none(play):
    played = play("dramatiq", "kill-busy", "broker-restart")
    assert (played.breaches, played.passed) == ({}, SOUND)
    answer = played.answers[KILL]
    assert (answer.lost, answer.repeated >= 1, answer.delayed >= 1) == (0, True, True)
    assert ("60 s by default" in answer.wait, answer.exits) == (True, 1)


LEDGER_APP = """
import json, os, pathlib, signal
from celery import Celery, signals

app = Celery(broker="redis+socket://" + os.path.abspath("redis"))
app.conf.update(json.loads(os.environ["SETTINGS"]))
ledger = pathlib.Path("ledger")

def note(word):
    with ledger.open("a") as file:
        print(word, file=file)

@app.task(name="job")
def job():
    is_first = not ledger.exists()
    note("started")
    if is_first:
        os.kill(os.getpid(), signal.SIGKILL)
    note("done")

signals.worker_ready.connect(lambda **_: job.delay(), weak=False)
signals.task_failure.connect(lambda **_: note("given-up"), weak=False)
"""


def by_ledger(folder, settings):
    """Whether Celery finishes a task whose worker is killed, with no part of forkcheck involved."""
    folder.mkdir()
    (folder / "jobs.py").write_text(LEDGER_APP)
    environment = os.environ | {"SETTINGS": json.dumps(settings), "C_FORCE_ROOT": "1"}
    redis = ["redis-server", "--port", "0", "--unixsocket", "redis", "--save", ""]
    worker = [sys.executable, "-m", "celery", "-A", "jobs", "worker", "-c", "1", "--without-mingle"]
    with ExitStack() as exits:
        for command in (redis, worker):
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
            exits.enter_context(process)
            exits.callback(process.terminate)
        ledger, deadline = folder / "ledger", time.monotonic() + 240
        while not {"done", "given-up"}.intersection(words := ledger.read_text().split() if ledger.exists() else []):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    return "done" in words


def test_celery_keeps_a_killed_workers_task_only_with_both_settings_as_a_ledger_shows(play, tmp_path):
    late = {"task_acks_late": True}
    choices = [{}, late, late | {"task_reject_on_worker_lost": True}]
    with ThreadPoolExecutor(6) as threads:
        truths = threads.map(by_ledger, [tmp_path / name for name in "abc"], choices)
        plays = threads.map(
            lambda each: play("celery", "kill-busy", options=each, contract={"tasks_per_death": 0}), choices
        )
        truths, plays = list(truths), list(plays)
    assert truths == [False, False, True]
    assert [(each.answers[KILL].lost, each.answers[KILL].repeated) for each in plays] == [(1, 0), (1, 0), (0, 1)]
    assert [list(each.breaches) for each in plays] == [["exactly-once"], ["exactly-once"], []]


THEIR_CELERY = """
import pathlib
from celery import Celery, signals

app = Celery("proj", broker="redis://127.0.0.1:{port}", backend="redis://127.0.0.1:{port}")
app.conf.update(task_acks_late=True, task_routes={{"*": {{"queue": "theirs"}}}})
app.conf.beat_schedule = {{"often": {{"task": "theirs", "schedule": 0.01}}}}

@app.task(name="theirs")
def theirs():
    pathlib.Path("ran").touch()

signals.worker_ready.connect(lambda **_: (theirs(), theirs.delay()), weak=False)
"""


@pytest.fixture
def their_port():
    """Stands for the address in the user's settings, which must get no connection."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_users_celery_settings_hold_but_not_their_broker_tasks_or_schedule(play, workdir, their_port, monkeypatch):
    (workdir / "proj.py").write_text(THEIR_CELERY.format(port=their_port))
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", f"redis://127.0.0.1:{their_port}")
    played = play("celery", "kill-master", options={"app": "proj:app"})
    assert played.breaches == {}
    assert played.answers[MASTER].repeated >= 1, "only a late acknowledgement brings a running task back"
    assert "visibility timeout, 1 h by default" in played.answers[MASTER].wait
    assert not (workdir / "ran").exists()


def test_the_users_gunicorn_settings_hold_but_not_their_addresses_or_hooks(cli, workdir, their_port):
    (workdir / "theirs.py").write_text(
        f"bind = '127.0.0.1:{their_port}'\npidfile = 'pid'\nmax_requests = 1\n"
        "def on_starting(server): open('ran', 'w').close()\n"
    )
    (workdir / "six.toml").write_text('workers = 1\nload = {batches = 1, tasks = 6, kinds = ["return"]}')
    cli("run", "six.toml", "--pool", "gunicorn", "--option", "config=theirs.py", "--runs", 1, "--out", "out")
    summary = json.loads((workdir / "out/summary.json").read_text())
    assert summary["invariants"]["max-workers"]["exercised"]["worker births"] >= 6
    assert summary["subject"]["settings"] == {
        "settings taken from theirs.py": "max_requests=1",
        "not taken from theirs.py": "bind, pidfile, on_starting",
    }
    assert not {"ran", "pid"} & set(os.listdir(workdir))


def test_a_replay_file_that_the_first_release_wrote_for_gunicorn_still_shows_its_bug(cli):
    done = cli("replay", Path(__file__).with_name("gunicorn-format-1.json"), "--times", 1)
    assert (done.returncode, "FAIL no-orphans" in done.stdout) == (1, True), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("pool", "option", "cause"),
    [
        ("nginx", "wrokers=2", "wrokers"),
        ("rq", "url=elsewhere", "forkcheck sets itself"),
        ("php-fpm", "listen=elsewhere", "forkcheck sets itself"),
        ("celery", "broker_url=elsewhere", "broker_url"),
        ("celery", "app=no:app", "'no'"),
    ],
)
def test_a_wrong_option_is_a_usage_error(cli, pool, option, cause):
    done = cli("run", "--pool", pool, "--option", option, "--jobs", 1)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_no_fault_is_aimed_at_the_client_nor_at_a_master_whose_workers_do_not_watch_it():
    def fair(pool):
        campaign = Campaign.of(EVENTS, Subject(pool, "", traits=read_service(built_in_services()[pool]).traits), [])
        kills = {
            (site, target): Fault("aimed-kill", "idle", Signal(SIGKILL), Anchor(event), target=target)
            for site, event in (("owner", "call"), ("worker", "task-end"))
            for target in ("here", "owner")
        }
        return [key for key, fault in kills.items() if campaign.may_aim(fault)]

    assert (fair("nginx"), fair("gunicorn")) == ([("worker", "here")], [("worker", "here"), ("worker", "owner")])


def test_a_pytest_gate_has_the_services_own_scenarios():
    assert forkcheck.each_scenario("nginx")(lambda: None).forkcheck_scenarios(None) == ["events", "worker-crash"]


def test_a_service_that_runs_no_python_takes_no_job(cli):
    done = cli("load", "--pool", "nginx", "--task", "operator:neg", "--inputs", "sys:version_info")
    assert (done.returncode, "its workers run no Python" in done.stderr) == (2, True), done.stderr


def test_a_library_that_is_missing_says_what_to_install(cli, workdir):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    done = cli("run", "--pool", "rq", "--python", "bare", "--jobs", 1)
    assert (done.returncode, "pip install rq" in done.stderr) == (2, True), done.stderr
