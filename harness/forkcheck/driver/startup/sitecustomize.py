"""On the PYTHONPATH of some runs, so that spawned workers and fork servers have faults at places and record lines."""

import contextlib
import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(here))))
    try:
        # The pool may start a program in a Python that is too old for the driver.
        with contextlib.suppress(ImportError, SyntaxError):
            importlib.import_module("forkcheck.driver.places").watch_as_told()
    finally:
        del sys.path[0]
    # The interpreter may have one of its own, which this one has hidden.
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = ours


_start()
