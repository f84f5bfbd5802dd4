"""Which Python files are the pool's own.

A pool's name does not say where its code is: a factory in one file may wrap a library, which builds on
`multiprocessing`. So all that runs in an owner or a worker counts, except for forkcheck and the rest of the standard
library.
"""

from __future__ import annotations

import os

_STANDARD = os.path.dirname(os.__file__) + os.sep
_FORKCHECK = os.path.dirname(os.path.dirname(__file__)) + os.sep
_POOLS_IN_STANDARD = tuple(_STANDARD + name + os.sep for name in ("concurrent", "multiprocessing", "site-packages"))
_IMPORT_HOOKS = ("__editable__", "_virtualenv.py", "_distutils_hack", "sitecustomize.py")
"""Installers leave these among the packages, and they run in every import."""


def is_own(path: str) -> bool:
    """`path` is a code object's `co_filename`."""
    if path.startswith(("<", _FORKCHECK)) or any(os.sep + name in path for name in _IMPORT_HOOKS):
        return False
    return path.startswith(_POOLS_IN_STANDARD) or not path.startswith(_STANDARD)
