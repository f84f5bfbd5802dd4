"""gunicorn's settings for a run. As a program, it writes out those in the user's file that bear on its workers."""

from __future__ import annotations

import os
import runpy
import sys
from typing import Any

from gunicorn.config import Config

from forkcheck.driver.service import work

_TAKEN = (
    "worker_class", "threads", "worker_connections", "max_requests", "max_requests_jitter",
    "timeout", "graceful_timeout", "keepalive", "preload_app", "backlog", "control_socket_disable",
)  # fmt: skip
"""No hook, address, user or file."""


def of_run() -> dict[str, Any]:
    """gunicorn reads them again at each reload, and so keeps the size that it was last given."""
    folder, run, known = os.environ[work.FOLDER], work.settings(), Config().settings
    options = run["options"]
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f"gunicorn has no setting {unknown[0]}")
    return {
        # A thread worker takes no more connections than it can serve, or else tasks would queue behind each other.
        "worker_connections": options.get("threads", 1),
        **options,
        "post_fork": lambda server, worker: work.start_application(),
        "workers": run["workers"],
        "control_socket": os.path.join(folder, "control"),
    }


def _write_settings_of(file_name: str, path: str) -> None:
    found, known = runpy.run_path(file_name), Config().settings
    taken = {name: found[name] for name in _TAKEN if name in found}
    work.write_settings(path, taken, [name for name in found if name in known])


if __name__ == "__main__":
    _write_settings_of(*sys.argv[1:])
