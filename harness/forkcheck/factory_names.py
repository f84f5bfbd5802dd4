"""Gives a factory the name under which another process, and a later replay, can load it."""

import ast
import functools
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from forkcheck.driver import nested
from forkcheck.model.errors import UsageError
from forkcheck.model.paths import nearby, project_root

Factory = Callable[..., Any]

_ADVICE = "define it at the top level of a module, and pass what varies as options={...}"


def name_of(factory: object, caller: str) -> tuple[str, dict[str, Any]]:
    """Also returns the keywords of a partial, as options. `caller` is a module whose globals may hold it."""
    if isinstance(factory, functools.partial) and not factory.args and _are_plain(factory.keywords):
        name, options = name_of(factory.func, caller)
        return name, options | {key: [value] for key, value in factory.keywords.items()}
    if not callable(factory):
        raise UsageError(f"a pool is a name, or a class or function that makes one, not a {type(factory).__name__}")
    for module, name in _homes(factory, caller):
        if _leads_to(factory, module, name):
            return f"{_source(module)}:{name}", {}
    if isinstance(factory, FunctionType) and (home := sys.modules.get(factory.__module__)):
        return f"{_source(home)}:{_place(factory, home)}", {}
    raise UsageError(f"another process cannot import {getattr(factory, '__qualname__', factory)}: {_ADVICE}")


def _are_plain(keywords: dict[str, Any]) -> bool:
    try:
        return bool(json.loads(json.dumps(keywords)) == keywords)
    except TypeError, ValueError:
        return False


def _leads_to(factory: Factory, found: object, name: str) -> bool:
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is factory or (inspect.ismethod(found) and found == factory)


def _homes(factory: Factory, caller: str) -> Iterator[tuple[ModuleType, str]]:
    """The shortest name first, as a user would write it."""
    parts = (getattr(factory, "__module__", None) or "").split(".")
    for end in range(1, len(parts) + 1):
        if module := sys.modules.get(".".join(parts[:end])):
            yield from ((module, getattr(factory, key, "")) for key in ("__name__", "__qualname__"))
    if module := sys.modules.get(caller):
        yield from ((module, name) for name, value in vars(module).items() if value is factory)


def _source(module: ModuleType) -> str:
    """A test file goes by its path, which needs none of pytest's changes to the import path."""
    name, path = module.__name__, Path(os.path.abspath(getattr(module, "__file__", None) or ""))
    if name == "__main__" and not path.is_file():
        raise UsageError("another process cannot import a factory from an interactive session: put it in a file")
    is_loose = path.suffix == ".py" and not path.with_name("__init__.py").exists()
    is_test = re.fullmatch(r"test_.*|.*_test|conftest", path.stem)
    by_path = name == "__main__" or (is_loose and (is_test or not PathFinder.find_spec(name.partition(".")[0])))
    return nearby(path, project_root()) if by_path else name


def _place(function: FunctionType, module: ModuleType) -> str:
    """It is built again from its source alone, so it must depend on nothing but its module's globals."""
    code = function.__code__
    what = f"the factory {code.co_name} on line {code.co_firstlineno} of {nearby(Path(code.co_filename))}"
    if code.co_freevars:
        raise UsageError(f"{what} uses the local {', '.join(code.co_freevars)}, which no other process has: {_ADVICE}")
    spans = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    found = [
        (name, node)
        for name, node in nested.definitions(module).items()
        if (getattr(node, "name", "<lambda>"), node.lineno) == (code.co_name, code.co_firstlineno)
    ]
    if len(found) > 1:
        found = [(name, node) for name, node in found if all(_holds(node, *span) for span in spans)]
    if len(found) != 1 or function.__globals__ is not vars(module):
        raise UsageError(f"{what} cannot be built again from its source: {_ADVICE}")
    name, node = found[0]
    try:
        for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
            ast.literal_eval(default)
    except ValueError:
        raise UsageError(f"{what} has a default value that is no literal: {_ADVICE}") from None
    return name


def _holds(node: nested.Definition, line: int, column: int) -> bool:
    return (node.lineno, node.col_offset) <= (line, column) <= (node.end_lineno or 0, node.end_col_offset or 0)
