"""Stress a process pool with loads, crashes and signals, and check it from outside.

Workers import this package on their way to the driver, and pytest on every start, so it loads nothing until asked.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from forkcheck.api import accept, check, each_scenario, experiment, export, keep, replay, run, shrink, sweep, watch
    from forkcheck.model.errors import HarnessError, UsageError

__all__ = [
    "HarnessError",
    "UsageError",
    "accept",
    "check",
    "each_scenario",
    "experiment",
    "export",
    "keep",
    "replay",
    "run",
    "shrink",
    "sweep",
    "watch",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'forkcheck' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("forkcheck.model.errors" if name.endswith("Error") else "forkcheck.api"), name)
