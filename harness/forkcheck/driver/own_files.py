"""Which Python files are the pool's own.

A pool's name does not say where its code is: a factory in one file may wrap a library, which builds on
`multiprocessing`. So all that runs in an owner or a worker counts, except for forkcheck and the rest of the standard
library.
"""

from __future__ import annotations

import os

_STANDARD = os.path.dirname(os.__file__) + os.sep
_FORKCHECK = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_POOLS = tuple(_STANDARD + name + os.sep for name in ("concurrent", "multiprocessing"))
_INSTALLED = _STANDARD + "site-packages" + os.sep
_IMPORT_HOOKS = ("__editable__", "_virtualenv.py", "_distutils_hack", "sitecustomize.py")
"""Installers leave these among the packages, and they run in every import."""


def is_own(path: str) -> bool:
    """`path` is a code object's `co_filename`."""
    if path.startswith(("<", _FORKCHECK)) or any(os.sep + name in path for name in _IMPORT_HOOKS):
        return False
    return is_standard_pool(path) or path.startswith(_INSTALLED) or not path.startswith(_STANDARD)


def is_standard_pool(path: str) -> bool:
    return path.startswith(_STANDARD_POOLS)
