"""Durations, sizes, signal names and ranges, as people write them."""

import math
import re
import signal
from typing import ClassVar, Self

from forkcheck.model.errors import suggest

_SECONDS = {"": 1, "us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _quantity(written: object, units: dict[str, float] | dict[str, int], what: str) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*([a-z]*)\s*", str(written).lower())
    if not match or match[2] not in units or math.isinf(float(match[1])):
        raise ValueError(f"{written!r} is not {what}")
    return float(match[1]) * units[match[2]]


def signal_name(number: int) -> str:
    """`SIGKILL` for 9."""
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: int) -> str:
    """`20 kB` for 20000."""
    if size < 1000:
        return f"{size} B"
    return f"{size / 1e3:.3g} kB" if size < 999_500 else f"{size / 1e6:.3g} MB"


class Seconds(float):
    """A duration: a number of seconds, or text such as `1.5s` or `1500 ms`."""

    @classmethod
    def parse(cls, written: object) -> Self:
        return cls(_quantity(written, _SECONDS, "a duration such as 500ms, 30s or 5m"))

    def plain(self) -> float:
        return float(self)


class SignalName(str):
    """A signal, written as `KILL` or `sigkill` and kept as `SIGKILL`."""

    @classmethod
    def parse(cls, written: object) -> Self:
        short = str(written).strip().lower().removeprefix("sig")
        known = [name[3:].lower() for name in signal.Signals.__members__ if not name.startswith("SIGRT")]
        if short not in known:
            raise ValueError(f"{written!r} is not a signal; {suggest(short, known)}")
        return cls(f"SIG{short.upper()}")

    def plain(self) -> str:
        return str(self)

    @property
    def number(self) -> int:
        return int(signal.Signals[self])


class Span:
    """A range of whole numbers, written as `[low, high]` or as one value."""

    unit: ClassVar[str] = ""

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high

    @classmethod
    def parse(cls, written: object) -> Self:
        ends = written if isinstance(written, list | tuple) else [written, written]
        if len(ends) != 2:
            raise ValueError(f"a range is one value or [low, high], not {written!r}")
        low, high = (cls._end(end) for end in ends)
        if low > high:
            raise ValueError(f"the range {written!r} runs backwards")
        return cls(low, high)

    @staticmethod
    def _end(written: object) -> int:
        number = _quantity(written, {"": 1}, "a whole number, 0 or more")
        if not number.is_integer():
            raise ValueError(f"{written!r} is not a whole number")
        return int(number)

    def plain(self) -> list[int | str]:
        return [f"{end}{self.unit}" if self.unit else end for end in (self.low, self.high)]

    def require(self, name: str, low: int, high: int) -> None:
        if self.low < low or self.high > high:
            raise ValueError(f"{name} must lie between {low}{self.unit} and {high}{self.unit}")


class Milliseconds(Span):
    """A range of durations."""

    unit = "ms"

    @staticmethod
    def _end(written: object) -> int:
        return round(Seconds.parse(written) * 1000)


class Sizes(Span):
    """A range of sizes in bytes."""

    unit = "B"

    @staticmethod
    def _end(written: object) -> int:
        return round(_quantity(written, _BYTES, "a size such as 512B, 64KiB or 4MB"))
