"""A place in Python code, and which places of a stack are the pool's own."""

import functools
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath
from typing import Self

_parts_of = functools.lru_cache(4096)(re.compile(r"(.*?)(?::(-?\d+))? in (\S+)", re.DOTALL).fullmatch)
_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages|python3[\d.t]*)/(.*)|.*/((?:forkcheck|forkpool)/.*)")
_STANDARD = re.compile(r".*/python3[\d.t]*/(?!site-packages|dist-packages)")
_WAITING_MODULES = ("threading.py", "selectors.py", "queue.py", "forkcheck/", "<string>")
_PLUMBING = (*_WAITING_MODULES, "<", "os.py", "socket.py", "subprocess.py", "contextlib.py", "weakref.py", "runpy.py")
_CHILD_START = ("multiprocessing/process.py in run", "multiprocessing/process.py in _bootstrap")


class Frame(str):
    """Stored as `FILE:LINE in FUNCTION`. The line is 0 where a history does not have it."""

    @classmethod
    def of(cls, file: str, line: int, function: str) -> Self:
        return cls(f"{file}:{line} in {function}".encode(errors="replace").decode())

    @classmethod
    def parse(cls, written: object) -> Self:
        if not isinstance(written, str):
            raise ValueError(f"{written!r} is not a frame")
        return cls(written)

    def plain(self) -> str:
        return str(self)

    def _part(self, number: int) -> str:
        return (parts[number] or "") if (parts := _parts_of(self)) else ""

    @property
    def file(self) -> str:
        return self._part(1)

    @property
    def line(self) -> int:
        return int(self._part(2) or 0)

    @property
    def function(self) -> str:
        return self._part(3)

    def _shortened(self, parts: int) -> str:
        if installed := _INSTALLED.fullmatch(self.file):
            return installed[1] or installed[2]
        return "/".join(PurePath(self.file).parts[1:][-parts:]) if self.file.startswith("/") else self.file

    @property
    def path(self) -> str:
        """From its top package on, or else from its folder on."""
        return self._shortened(2)

    @property
    def place(self) -> str:
        """The same on each machine, and after an edit elsewhere in the file."""
        return f"{self._shortened(1)} in {self.function}"

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path

    @property
    def text(self) -> str:
        return f"{self.where} in {self.function}"

    @property
    def is_standard(self) -> bool:
        return bool(_STANDARD.match(self.file))


def place_of(frames: Sequence[Frame]) -> str:
    """The innermost place that says something about the pool."""
    places = [frame.place for frame in frames]
    return next((place for place in places if not place.startswith(_WAITING_MODULES)), places[0] if places else "")


def own_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Innermost first: those outside the standard library or, for a pool that is in it, one of each file."""
    # A forked worker still has the frames of its parent beneath its own.
    since_fork = takewhile(lambda frame: not frame.place.endswith(_CHILD_START), frames)
    telling = [frame for frame in list(since_fork) or frames if not frame.path.startswith(_PLUMBING)]
    files = [frame.file for frame in telling]
    outside = [frame for frame in telling if not frame.is_standard]
    return outside or [frame for place, frame in enumerate(telling) if files.index(frame.file) == place]
