"""Records each line of the pool's code as it first runs, in the owner and its forks. Only a few runs ask for it."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any

from forkcheck.driver.journal import Journal

_STANDARD, _DRIVER = os.path.dirname(os.__file__), os.path.dirname(__file__)
_POOLS = tuple(os.path.join(_STANDARD, name) for name in ("concurrent", "multiprocessing", "site-packages"))


def record_lines(events: str) -> None:
    seen: set[tuple[Any, int]] = set()
    is_finalizing = sys.is_finalizing

    def on_line(frame: Any, event: str, _: object) -> Any:
        code = frame.f_code
        if event in ("call", "line") and (code, frame.f_lineno) not in seen:
            seen.add((code, frame.f_lineno))
            place = f"{code.co_filename}:{frame.f_lineno} in {code.co_name}"
            Journal.at(events).event("reached", frame=place, is_entry=event == "call")
        return on_line

    def on_call(frame: Any, event: str, _: object) -> Any:
        # Python empties the globals of modules as it exits, so nothing can be recorded from then on.
        if is_finalizing():
            return None
        path = frame.f_code.co_filename
        is_pools = path.startswith(_POOLS) or not path.startswith((_STANDARD, "<"))
        return on_line(frame, event, _) if is_pools and not path.startswith(_DRIVER) else None

    threading.settrace(on_call)
    sys.settrace(on_call)
