"""Stress a process pool with loads, crashes and signals, and check it from outside.

Workers import this package on their way to the driver, and pytest on every start, so it loads nothing until asked.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from forkcheck.api import HarnessError, UsageError, accept, check, each_scenario, keep, replay, run, sweep, watch

__all__ = ["HarnessError", "UsageError", "accept", "check", "each_scenario", "keep", "replay", "run", "sweep", "watch"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'forkcheck' has no attribute {name!r}")
    from forkcheck import api

    return getattr(api, name)
