"""Gets the driver into the interpreters that a pool starts, before they run any of its code."""

import os

_STARTUP = os.path.join(os.path.dirname(__file__), "startup")


def load_driver_at_start() -> None:
    path = os.environ.get("PYTHONPATH", "")
    if _STARTUP not in path.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, path]))
