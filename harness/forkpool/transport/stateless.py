"""Whether the tasks of a batch may share one copy of a callable: only if no task could change what another sees."""

from __future__ import annotations

import dis
import functools
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any, Callable

from forkpool.transport.pickling import SCALARS

_UNCHANGING = SCALARS | {range, ModuleType, MethodDescriptorType}  # a module is the worker's own in any case
_MOST_VALUES = 256  # to look at; more count as state
_ESCAPES = frozenset(("globals", "eval", "exec", "_getframe", "currentframe"))


def is_stateless(function: Any, by_name: Callable[[Any], bool]) -> bool:
    """`by_name` tells which definitions the worker has itself, so that every task would get the same one anyway."""
    pending = [function]
    for _ in range(_MOST_VALUES):
        held = _holdings(pending.pop(), by_name)
        if held is None:
            return False
        pending += held[:_MOST_VALUES]
        if not pending:
            return True
    return False


def _holdings(value: Any, by_name: Callable[[Any], bool]) -> tuple[Any, ...] | None:
    """What a call can reach through a value that cannot itself change. None for any other."""
    kind = type(value)
    if kind in _UNCHANGING:
        return ()
    if kind is tuple or kind is frozenset:
        return tuple(value)
    if kind is functools.partial:
        return (value.func, *value.args, *value.keywords.values())
    if kind is MethodType:
        return value.__self__, value.__func__
    if (kind is FunctionType or kind is BuiltinFunctionType or issubclass(kind, type)) and by_name(value):
        return ()
    if kind is not FunctionType or (names := _names_read(value.__code__)) is None:
        return None
    try:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
    except ValueError:  # a cell is empty
        return None
    used = [value.__globals__.get(name) for name in names]
    return (*cells, *used, *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())


@functools.lru_cache(maxsize=256)
def _names_read(outermost: CodeType) -> frozenset[str] | None:
    """The globals that the code reads. None if it may rebind a global, or a variable of its closure."""
    names, pending = set(), [outermost]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        if _ESCAPES.intersection(code.co_names):
            return None
        for instruction in dis.get_instructions(code):
            action, _, scope = instruction.opname.partition("_")
            if action in ("STORE", "DELETE"):
                if scope == "GLOBAL" or (scope == "DEREF" and instruction.argval in outermost.co_freevars):
                    return None
            elif action == "LOAD" and scope.endswith(("GLOBAL", "GLOBALS", "NAME")):
                names.add(instruction.argval)
    return frozenset(names)
