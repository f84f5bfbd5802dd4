"""Which functions and classes of `__main__` the workers have, so that these can go by name and the others by value."""

from __future__ import annotations

import sys
from contextlib import suppress
from types import FunctionType
from typing import Any

DEFINITIONS = (FunctionType, type)


def _main() -> dict[str, Any]:
    return getattr(sys.modules.get("__main__"), "__dict__", {})


def inherited_by_fork() -> dict[str, Any]:
    """A fork made now has these very objects. One that is defined later, or defined again, it does not have."""
    return {name: value for name, value in list(_main().items()) if issubclass(type(value), DEFINITIONS)}


def missed_by_import() -> frozenset[str] | None:
    """The names that a worker lacks after it has imported the main module. None if it cannot import it at all.

    Those are what is defined under `if __name__ == "__main__"` and nowhere else.
    """
    import ast
    import tokenize

    main = _main()
    module_name = getattr(main.get("__spec__"), "name", None)
    if module_name.rpartition(".")[2] == "__main__" if module_name else "__file__" not in main:
        return None
    guarded: set[str] = set()
    others: set[str] = set()
    with suppress(OSError, SyntaxError, ValueError, KeyError), tokenize.open(main.get("__file__") or "") as source:
        for statement in ast.parse(source.read()).body:
            elsewhere = [statement]
            if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
                elsewhere = statement.orelse
                guarded |= _bound_names(statement.body)
            others |= _bound_names(elsewhere)
    return frozenset(guarded - others)


def _bound_names(nodes: list[Any]) -> set[str]:
    """What these statements bind at the module's level."""
    import ast

    names, pending = set(), list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        else:
            pending += ast.iter_child_nodes(node)
    return names
