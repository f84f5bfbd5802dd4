"""The statements in the functions of a source file, and which of them begin an error branch."""

import ast
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from forkcheck.model.lines import SourceFile

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Statement:
    """`lines` are its own, without those of a block that it opens. `function` is the outermost that it is in.

    An error branch is an `except` clause, which has run once its block has, or a `raise` outside of one.
    """

    lines: range
    function: str
    ran: bool
    attacked: bool
    is_error_branch: bool


def statements_of(file: SourceFile) -> list[Statement]:
    """In the order of the file. It has none if it cannot be parsed."""
    return _statements(file.text, frozenset(file.ran), frozenset(file.attacked))


@functools.lru_cache(256)
def _statements(text: str, ran: frozenset[int], attacked: frozenset[int]) -> list[Statement]:
    def found(node: ast.AST, function: str, scope: str, *, is_handling: bool) -> Iterator[Statement]:
        for child in _blocks(node):
            is_clause = isinstance(child, ast.ExceptHandler)
            name = f"{scope}{child.name}" if isinstance(child, _FUNCTIONS | ast.ClassDef) else ""
            inner = list(
                found(
                    child,
                    function or (name if isinstance(child, _FUNCTIONS) else ""),
                    f"{name}." if name else scope,
                    is_handling=is_handling or is_clause,
                )
            )
            if function and isinstance(child, ast.stmt | ast.ExceptHandler) and _has_code(child):
                lines = _own_lines(child)
                is_attacked = not attacked.isdisjoint(lines)
                has_run = is_attacked or not ran.isdisjoint(lines)
                if is_clause and inner:
                    has_run = any(statement.ran for statement in inner)
                is_branch = is_clause or (isinstance(child, ast.Raise) and not is_handling)
                yield Statement(lines, function, has_run, is_attacked and has_run, is_branch)
            yield from inner

    try:
        with warnings.catch_warnings(action="ignore"):
            return list(found(ast.parse(text), "", "", is_handling=False))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return []


def _blocks(node: ast.AST) -> list[ast.AST]:
    parts = ("body", "handlers", "cases", "orelse", "finalbody")
    return [child for part in parts for child in getattr(node, part, ())]


def _own_lines(node: ast.stmt | ast.ExceptHandler) -> range:
    block = _blocks(node)
    parts = [child for child in ast.iter_child_nodes(node) if child not in block] if block else [node]
    ends = (getattr(each, "end_lineno", 0) for part in parts for each in (ast.walk(part) if block else [part]))
    return range(node.lineno, max([node.lineno, *ends]) + 1)


def _has_code(node: ast.AST) -> bool:
    match node:
        case ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None) | ast.Expr(value=ast.Constant()):
            return False
    return True
