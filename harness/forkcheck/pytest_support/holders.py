"""Tells which processes an object holds. A pool may start its workers long after its fixture has made it."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import FrameType, FunctionType, ModuleType

_MOST_OBJECTS = 200_000
_CONTAINERS = (list, tuple, set, frozenset, dict)


def pids_held(roots: Iterable[object]) -> set[int]:
    """The numbers in each attribute or key with "pid" in its name, in all that the roots lead to, nearest first."""
    queue = deque(roots)
    seen = set(map(id, queue))
    pids: set[int] = set()
    while queue:
        holder = queue.popleft()
        # From these, everything can be reached, the test's own objects too.
        if issubclass(type(holder), ModuleType | type | FrameType) or str(type(holder).__module__).startswith(
            "_pytest"
        ):
            continue
        for name, value in _named(holder):
            if type(name) is str and "pid" in name.lower():
                members = gc.get_referents(value) if type(value) in _CONTAINERS else [value]
                pids.update(pid for pid in members if type(pid) is int)
        for member in holder.__closure__ or () if type(holder) is FunctionType else gc.get_referents(holder):
            if type(member) not in (int, float, str, bytes) and id(member) not in seen and len(seen) < _MOST_OBJECTS:
                seen.add(id(member))
                queue.append(member)
    return pids


def _named(holder: object) -> Iterator[tuple[object, object]]:
    """It asks nothing of the object's own `__getattr__`, which a proxy or a mock would answer."""
    if type(holder) is dict:
        yield from list(holder.items())
    with suppress(AttributeError, TypeError):
        yield from list(object.__getattribute__(holder, "__dict__").items())
    for kind in type(holder).__mro__:
        for name in vars(kind).get("__slots__", ()):
            with suppress(AttributeError):
                yield name, object.__getattribute__(holder, name)
