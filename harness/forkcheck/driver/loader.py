"""Finds the adapter that a pool's name stands for."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import operator
import os
import shlex
import sys
from types import ModuleType
from typing import Any

from forkcheck.driver.adapter import Adapter
from forkcheck.driver.adapters import BUILT_IN
from forkcheck.driver.coverage import recorder
from forkcheck.driver.factory import adapter_for


class LoadError(Exception):
    pass


@functools.cache
def load_adapter(pool: str) -> type[Adapter]:
    if pool.endswith(".service"):
        from forkcheck.driver.service.adapter import adapter_for_service

        return adapter_for_service(pool, _import)
    found = _import(f"forkcheck.driver.adapters.{pool}", package=pool).ADAPTER if pool in BUILT_IN else find(pool)
    if isinstance(found, type) and issubclass(found, Adapter):
        return found
    if not callable(found):
        raise LoadError(f"it is a {type(found).__name__}, not a class or function that makes a pool")
    return adapter_for(found)


@functools.cache
def find(reference: str) -> Any:
    """What `module:name` or `file.py:name` stands for."""
    source, _, name = reference.rpartition(":")
    module = _import_file(source) if source.endswith(".py") else _import(source)
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        from forkcheck.driver.nested import rebuild

        if nested := rebuild(module, name):
            return nested
        raise LoadError(f"{source} has no {name!r}") from None


def _import(module: str, package: str = "") -> ModuleType:
    """`package` is a name that pip is known to have. Any other may be a typing error, or a stranger's."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        missing = (error.name or module).partition(".")[0]
        how = f": {shlex.quote(sys.executable)} -m pip install {package}" if missing == package else ""
        raise LoadError(f"{sys.executable} has no module {error.name!r}; install {missing} there{how}") from None


def _import_file(path: str) -> ModuleType:
    """As Python would run it: beside its neighbours, and importable by spawned workers."""
    if not os.path.isfile(path):
        raise LoadError(f"there is no file {path}")
    folder, name = os.path.split(os.path.abspath(path)[: -len(".py")])
    sys.path.insert(0, folder)
    loaded = sys.modules.get(name)
    if loaded and os.path.abspath(getattr(loaded, "__file__", None) or "") == os.path.abspath(path):
        return loaded
    if loaded or "." in name:
        name = f"_pool_{name.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, os.path.abspath(path))
    assert spec and spec.loader
    recorder.watch_import(spec)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
