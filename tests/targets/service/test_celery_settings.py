"""Each way in which a Celery application can set what bears on the answer is taken, or named as not taken."""

import json
import sys
from pathlib import Path

import pytest

from forkcheck.driver.service.apps.celery_settings import _write_settings_of
from forkcheck.driver.service.work import NOT_TAKEN

LATE = {"task_acks_late": True}
BASE = "class Base(Task):\n    acks_late = True\n    autoretry_for = ()\napp = Celery(task_cls=Base)"


@pytest.fixture
def read(workdir, monkeypatch):
    def settings_of(source):
        Path("theirs.py").write_text(f"from celery import Celery, Task\napp = Celery()\n{source}")
        _write_settings_of("theirs:app", "read.json")
        return json.loads(Path("read.json").read_text())

    monkeypatch.syspath_prepend(workdir)
    yield settings_of
    sys.modules.pop("theirs", None)


@pytest.mark.parametrize(
    ("source", "taken", "not_taken"),
    [
        ("", {}, []),
        ("app.config_from_object({'CELERY_ACKS_LATE': True})", LATE, []),
        ("app.config_from_object({'X_TASK_ACKS_LATE': True}, namespace='X')", LATE, []),
        (BASE, LATE, ["Base.autoretry_for"]),
        (
            "app.conf.task_annotations = {'*': {'acks_late': True, 'rate_limit': 1}, 'add': {'acks_late': False}}",
            LATE,
            ["task_annotations.add", "task_annotations.*.rate_limit"],
        ),
        (
            "app.conf.update(task_acks_late=True, task_annotations=[{'*': {'acks_late': False}}])",
            {"task_acks_late": False},
            [],
        ),
        (
            "app.conf.broker_transport_options = {'visibility_timeout': 5, 'ack_emulation': False}",
            {"visibility_timeout": 5},
            ["broker_transport_options.ack_emulation"],
        ),
        (
            "app.conf.update(broker_connection_max_retries=None, worker_pool='solo')",
            {"broker_connection_max_retries": None},
            ["worker_pool"],
        ),
    ],
)
def test_a_setting_is_taken_or_named(read, source, taken, not_taken):
    assert read(source) == taken | {NOT_TAKEN: [*not_taken, "what a single task sets for itself"]}


@pytest.mark.parametrize("source", ["del app", "app = 1"])
def test_what_is_no_application_gets_a_hint(read, source):
    with pytest.raises(SystemExit, match=r"such as proj\.celery:app"):
        read(source)
