"""The life of a pool's worker: start, run batches, leave."""

from __future__ import annotations

import functools
import os
from time import monotonic_ns
from typing import Any, Callable

from forkpool.kernel import events
from forkpool.options import Options
from forkpool.supervision.child_process import fresh_process
from forkpool.supervision.keeper import Child
from forkpool.transport.channel import BATCH, LEAVE, Channel
from forkpool.transport.pickling import Codec, RemoteFailure, dump_plain, find

# How a batch's function is applied to each of its items.
ONE = 0  # function(item)
STAR = 1  # function(*item)
CALL = 2  # the item is (args, kwargs)
OWN_CALL = 3  # the item is (function, args, kwargs)
CHUNK = 4  # the item is a sequence for ONE
STAR_CHUNK = 5  # the item is a sequence for STAR

_STYLES: dict[int, Callable[[Any], Callable[[Any], Any]]] = {
    ONE: lambda function: function,
    STAR: lambda function: lambda item: function(*item),
    CALL: lambda function: lambda item: function(*item[0], **item[1]),
    OWN_CALL: lambda _: lambda item: item[0](*item[1], **item[2]),
    # Not `map`, which would take a task's StopIteration for the end of the chunk.
    CHUNK: lambda function: lambda chunk: [function(item) for item in chunk],
    STAR_CHUNK: lambda function: lambda chunk: [function(*item) for item in chunk],
}


def head(codec: Codec, style: int, function: Any) -> tuple[Any, ...]:
    """Record 0 of a batch. A plain function goes as two strings: that is quicker, and takes no import lock."""
    name = codec.name(function)
    return (style, function) if name is None else (style, *name)


@functools.lru_cache(maxsize=256)
def named_head(style: int, name: tuple[str, str]) -> bytes:
    """The same for a function that has a name, already pickled."""
    return dump_plain((style, *name))


def _prepare(head: tuple[Any, ...]) -> Callable[[Any], Any]:
    return _STYLES[head[0]](head[1] if len(head) == 2 else find(head[1], head[2]))


def serve(options: Options, codec: Codec, child: Child) -> int:
    channel = Channel(codec, child.descriptor)
    forked: list[bool] = []
    os.register_at_fork(after_in_child=lambda: forked.append(True))
    with fresh_process():
        if options.initializer is not None:
            child.announce(events.BORN)
            try:
                options.initializer(*options.initargs)
            except BaseException as error:
                channel.leave_note(RemoteFailure(error, codec))
                return 1
            child.die_with_keeper()  # again: a change of user undoes it, and a fork must not go on from here
        child.announce(events.READY)
        remaining = options.task_allowance
        while remaining and (order := channel.wait()) != LEAVE:
            began = monotonic_ns()
            remaining -= channel.work(_prepare, forked)
            if order == BATCH:
                child.pipe.send(events.DONE, child.seat, (monotonic_ns() - began) // 1000)
            elif not channel.answer_watcher():
                child.pipe.send(events.ANSWERED, child.seat)
    return 0
