"""Names a lambda or a nested function by its place in its file, and builds it again from there.

The name is the path through the enclosing definitions, such as `test_pool.make` or `test_pool.lambda-2`. It survives
edits elsewhere in the file, and a replay runs the code as it is then.
"""

from __future__ import annotations
import __future__

import ast
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Union

Definition = Union[ast.Lambda, ast.FunctionDef]


def definitions(module: ModuleType) -> dict[str, Definition]:
    try:
        return dict(_within(ast.parse(inspect.getsource(module)), "", Counter()))
    except (OSError, TypeError):
        return {}


def _within(parent: ast.AST, prefix: str, seen: Counter[str]) -> Iterator[tuple[str, Definition]]:
    for node in ast.iter_child_nodes(parent):
        inner = prefix
        if isinstance(node, (ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            name = prefix + getattr(node, "name", "lambda")
            seen[name] += 1
            name += f"-{seen[name]}" if seen[name] > 1 else ""
            inner = f"{name}."
            if isinstance(node, (ast.Lambda, ast.FunctionDef)):
                yield name, node
        yield from _within(node, inner, seen)


def rebuild(module: ModuleType, name: str) -> Callable[..., Any] | None:
    node = definitions(module).get(name)
    if node is None:
        return None
    scope: dict[str, Any] = {}
    path = inspect.getfile(module)
    if isinstance(node, ast.Lambda):
        return eval(compile(ast.Expression(node), path, "eval"), vars(module))  # type: ignore[no-any-return]
    # Annotations may name locals, so they are not evaluated.
    exec(compile(ast.Module([node], []), path, "exec", __future__.annotations.compiler_flag), vars(module), scope)
    return scope[node.name]  # type: ignore[no-any-return]
