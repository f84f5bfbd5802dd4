"""Celery's settings for a run. As a program, it writes out those of the user's application that bear on its workers.

It is a process of its own that loads that application, so nothing else of it reaches a worker: no task, schedule,
signal handler or address.
"""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

from celery import Celery
from celery.app.defaults import DEFAULTS
from celery.app.utils import find_app

from forkcheck.driver.service.clients import QUEUE

TASK = "forkcheck.run_task"

_FAMILIES = re.compile("task_|worker_|broker_(connection|channel|heartbeat|pool)")
_OURS = re.compile(
    "task_(always_eager|annotations|create_missing|default_(exchange|priority|queue|routing)|queue|routes|serializer)"
    "|worker_(agent|autoscaler|concurrency|consumer$|direct|pool$|state_db|timer$)"
)
"""They say where tasks go, or name classes and files."""


def _may_be_set(name: str) -> bool:
    return name in DEFAULTS and bool(_FAMILIES.match(name)) and not _OURS.match(name)


def app_for(broker: str, options: dict[str, Any]) -> Any:
    # Celery prefers these to its settings.
    for name in [name for name in os.environ if name.startswith(("CELERY_", "DJANGO_SETTINGS"))]:
        del os.environ[name]
    settings = dict(options)
    transport = {name: settings.pop(name) for name in ["visibility_timeout"] if name in settings}
    if refused := [name for name in settings if not _may_be_set(name)]:
        raise ValueError(f"{refused[0]} is no setting of Celery's workers, or is one that forkcheck makes itself")
    app = Celery("forkcheck", broker=f"redis+socket://{broker}")
    app.conf.update(settings, task_default_queue=QUEUE, broker_transport_options=transport)
    return app


def _write_settings_of(name: str, path: str) -> None:
    conf = find_app(name).conf
    found = {key: conf[key] for key in DEFAULTS if _may_be_set(key) and conf[key] != DEFAULTS[key]}
    found.update((key, value) for key, value in conf.broker_transport_options.items() if key == "visibility_timeout")
    with open(path, "w") as file:
        json.dump({key: value for key, value in found.items() if isinstance(value, (int, float, str))}, file)


if __name__ == "__main__":
    _write_settings_of(*sys.argv[1:])
