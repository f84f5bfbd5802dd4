"""Pickling of plain data: small, built-in scalars and containers, for which no code of the user's runs."""

from __future__ import annotations

import io
import pickle
from typing import Any

PLAIN_BYTES = 1 << 15


class NotPlain(Exception):
    """The value is large, or holds more than built-in scalars and containers."""


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        raise NotPlain


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise NotPlain


class _SmallSink:
    pickled = b""

    def write(self, data: bytes) -> None:
        if self.pickled or len(data) > PLAIN_BYTES:  # a small pickle comes in one piece
            raise NotPlain
        self.pickled = data


def dump_plain(value: Any) -> bytes:
    sink = _SmallSink()
    try:
        _PlainPickler(sink, pickle.HIGHEST_PROTOCOL).dump(value)
    except (RecursionError, pickle.PicklingError):
        raise NotPlain from None
    return sink.pickled


def load_plain(pickled: bytes) -> Any:
    return _PlainUnpickler(io.BytesIO(pickled)).load()
