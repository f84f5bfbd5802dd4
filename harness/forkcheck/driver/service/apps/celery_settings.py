"""Celery's settings for a run. As a program, it writes out those of the user's application that bear on its workers.

It is a process of its own that loads that application, so nothing else of it reaches a worker: no task, schedule,
signal handler or address.
"""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from celery import Celery
from celery.app.defaults import DEFAULTS
from celery.app.utils import find_app

from forkcheck.driver.service import work
from forkcheck.driver.service.clients import QUEUE

TASK = "forkcheck.run_task"

_FAMILIES = re.compile("task_|worker_|broker_(connection|channel|heartbeat|pool)")
_OURS = re.compile(
    "task_(always_eager|annotations|create_missing|default_(exchange|priority|queue|routing)|queue|routes|serializer)"
    "|worker_(agent|autoscaler|concurrency|consumer$|direct|pool$|state_db|timer$)"
)
"""They say where tasks go, or name classes and files."""
_HINT = "Name the Celery application as for `celery --app`, such as proj.celery:app"
_RATE_LIMIT = "task_default_rate_limit"
"""The user's would hold forkcheck's tasks back for so long that the worker seemed to hang."""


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


def _application(name: str) -> Any:
    try:
        found = find_app(name)
    except (AttributeError, ImportError) as error:
        sys.exit(f"{error}. {_HINT}")
    if not isinstance(found, Celery):
        sys.exit(f"it is a {type(found).__name__}. {_HINT}")
    return found


def _task_of(app: Any) -> Any:
    """Celery itself applies the base class and the annotations. To finalize the application would run its hooks."""
    return app.task(name=TASK, lazy=False, shared=False)(work.run_task)


def _not_taken(app: Any, task: Any) -> list[str]:
    """What goes beyond plain settings."""
    names = [f"broker_transport_options.{name}" for name in app.conf.broker_transport_options]
    annotations = app.conf.task_annotations or ()
    for each in annotations if isinstance(annotations, (list, tuple)) else [annotations]:
        if isinstance(each, dict):
            names += (f"task_annotations.{name}" for name in each if name != "*")
            names += (f"task_annotations.*.{name}" for name in each.get("*", ()) if not _may_be_set(f"task_{name}"))
        else:
            names.append("task_annotations for single tasks")
    bases = (base for base in type(task).__mro__[1:] if not base.__module__.startswith(("celery.", "builtins")))
    own = ((base.__name__, name) for base in bases for name in vars(base) if not re.match("_|abstract$", name))
    names += (f"{base}.{name}" for base, name in own if not _may_be_set(f"task_{name}"))
    return [*names, "what a single task sets for itself"]


def _write_settings_of(name: str, path: str) -> None:
    app = _application(name)
    conf, theirs = app.conf, _task_of(app)
    changed = [key for key in DEFAULTS if conf[key] != DEFAULTS[key]]
    taken = {key: conf[key] for key in changed if _may_be_set(key) and key != _RATE_LIMIT}
    for key in filter(_may_be_set, DEFAULTS):
        attribute = key.removeprefix("task_")
        # One setting may be the default of another, so each is compared under all that were taken before it.
        if hasattr(theirs, attribute) and getattr(theirs, attribute) != getattr(
            _task_of(app_for("", taken)), attribute
        ):
            taken[key] = getattr(theirs, attribute)
    others = [*changed, *_not_taken(app, theirs)]
    if timeout := conf.broker_transport_options.get("visibility_timeout"):
        taken["visibility_timeout"] = timeout
    in_detail = ("task_annotations", "broker_transport_options", "broker_transport_options.visibility_timeout")
    work.write_settings(path, taken, [name for name in others if name not in in_detail])


if __name__ == "__main__":
    _write_settings_of(*sys.argv[1:])
