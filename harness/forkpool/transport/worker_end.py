"""The worker's end of a channel: it waits for a batch, runs its tasks, and publishes each result."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Sequence
from pickle import loads
from typing import Any

from forkpool.kernel import parcels
from forkpool.options import Options
from forkpool.transport.channel import BATCH_BYTES, COUNT, LARGE_BYTES, ORDER, Channel
from forkpool.transport.failures import RemoteFailure, unreadable
from forkpool.transport.pickling import Codec
from forkpool.transport.styles import prepare


class WorkerEnd(Channel):
    def __init__(self, codec: Codec, options: Options, descriptors: list[int]) -> None:
        overflow = parcels.adopt(descriptors[1]) if descriptors[1:] else None
        super().__init__(codec, options.standard, descriptors[0], overflow)
        self._may_overwrite = not options.retries

    def wait(self) -> int:
        """Wait for the next order."""
        self._bell.take()
        return self._memory[ORDER]

    def work(self, forked: Sequence[object]) -> int:
        """Run tasks for as long as there are tickets, and return how many ran.

        `forked` is not empty in a process that a task has forked.
        """
        table = self._table
        first = entry = table[COUNT] + 2
        head, start, *ends = table[1 : first + 1].tolist()
        if ends[-1] > len(self._view):
            self._map()
        view, memory, budget = self._view, self._memory, ends[-1] + BATCH_BYTES
        memory.seek(ends[-1])
        self._touched = max(self._touched, ends[-1])
        overwrite = len(ends) == 1 and ends[0] - start > LARGE_BYTES and self._may_overwrite
        pickler = self._codec.quick_pickler(self._put if len(ends) == 1 else memory.write)
        dump, forget, tell = pickler.dump, pickler.clear_memo, memory.tell
        no_ticket, publish = self._tickets.try_take, self._results.post
        packed = len(ends) > 1 and ends[0] == ends[-1]
        function: Any = None
        for record in loads(view[start : ends[0]]) if packed else map(slice, [start, *ends], ends):
            if no_ticket():
                break
            try:
                try:
                    if head == start:
                        function, record = self._unpack_parcel()
                    else:
                        if function is None:
                            function = prepare(loads(view[head:start]))
                        if not packed:
                            record = loads(view[record])
                except BaseException as error:
                    raise unreadable(error, self._standard)  # noqa: B904 - it has its cause
                value = function(record)
            except BaseException as error:
                value = RemoteFailure(error, self._codec.dumps)
            try:  # now, because a later task may get this worker killed
                sys.stdout.flush()
                sys.stderr.flush()
            except Exception:
                pass
            if forked:
                os._exit(0)
            if overwrite:  # those pages exist and are warm
                table[entry] = start
                memory.seek(start)
            try:
                dump(value)
                written = tell()
            except BaseException:
                written = 0
            if not written:
                written = self._write_thoroughly(value, table[entry])
                if written == table[entry] or memory is not self._memory:
                    budget = 0
            forget()
            entry += 1
            table[entry] = written
            publish()
            del value
            if written > budget:
                break
        return entry - first

    def leave_note(self, error: BaseException) -> None:
        """Say why this worker cannot start."""
        start = self._table[1]
        self._table[2] = self._write(self._codec.parts(RemoteFailure(error, self._codec.dumps)), start)

    def _unpack_parcel(self) -> tuple[Any, Any]:
        parcel = io.BytesIO(self._receive_beside())
        return prepare(pickle.load(parcel)), pickle.load(parcel)

    def _write_thoroughly(self, value: Any, start: int) -> int:
        """The slow way, for a result that needs reducers, cloudpickle or more room. Returns where it ends."""
        try:
            return self._write_or_send(value, start)
        except BaseException as error:
            return self._write_or_send(RemoteFailure(error, self._codec.dumps), start)

    def _write_or_send(self, value: Any, start: int) -> int:
        parts = self._codec.parts(value)
        if end := self._write(parts, start):
            return end
        self._send_beside(parts)
        return start
