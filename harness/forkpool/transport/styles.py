"""A batch's head: how its function is applied to each record, and the function itself if the tasks can share it.

If they cannot, each record is a pair of the function and the item, in one pickle, as the standard executor sends it.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from forkpool.transport.pickling import Codec
from forkpool.transport.plain import dump_plain
from forkpool.transport.stateless import is_stateless

ONE = 0  # function(item)
STAR = 1  # function(*item)
CALL = 2  # the item is (args, kwargs)
CHUNK = 3  # the item is a sequence for ONE
STAR_CHUNK = 4  # the item is a sequence for STAR

_BINDERS: dict[int, Callable[[Any], Callable[[Any], Any]]] = {
    ONE: lambda function: function,
    STAR: lambda function: lambda item: function(*item),
    CALL: lambda function: lambda item: function(*item[0], **item[1]),
    # Not `map`, which would take a task's StopIteration for the end of the chunk.
    CHUNK: lambda function: lambda chunk: [function(item) for item in chunk],
    STAR_CHUNK: lambda function: lambda chunk: [function(*item) for item in chunk],
}


def shared_head(codec: Codec, style: int, function: Any) -> bytes | None:
    """None if each task must get its own copy of the function."""
    if name := codec.name(function):
        return plain_head(style, name)
    try:
        return codec.dumps((style, function)) if is_stateless(function, codec.by_name) else None
    except Exception:  # each task will have that error as its own
        return None


@functools.lru_cache(maxsize=256)
def plain_head(style: int, name: tuple[str, ...] = ()) -> bytes:
    """With a function's module and name, which is quick and takes no import lock; or with no function."""
    return dump_plain((style, *name))


def prepare(head: tuple[Any, ...]) -> Callable[[Any], Any]:
    """In the worker: what to call with each record."""
    bind = _BINDERS[head[0]]
    if len(head) == 1:
        return lambda record: bind(record[0])(record[1])
    if len(head) == 2:
        return bind(head[1])
    _, module, name = head
    if module not in sys.modules:
        __import__(module)
    return bind(getattr(sys.modules[module], name))
