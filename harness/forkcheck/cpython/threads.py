"""The Python threads of a process: their frames and their names."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice

from forkcheck.cpython.lines import line_of
from forkcheck.cpython.objects import UNREADABLE, Objects
from forkcheck.cpython.runtime import runtime_of
from forkcheck.kernel import procfs
from forkcheck.model.frames import Frame

_MOST_THREADS, _MOST_FRAMES = 1024, 200
_NEXT_THREAD = 8
_SHIM = 3
"""Owners of a frame from here on are the interpreter and C."""
_INIT_SHIM = "__init__"
"""The file of the frame that 3.13 and later put beneath a constructor that is called often."""
_COPY_INDEX, _COPIES = 72, 224
"""Each thread of the free-threaded 3.14 runs a copy of the bytecode."""


class Threads:
    def __init__(self, objects: Objects, runtime: int, tids: Collection[int]) -> None:
        self.objects = objects
        self._states: dict[int, int] = {}
        self.tids: dict[int, int] = {}
        """The kernel's id of a thread, by the one that Python knows it by."""
        for state in islice(
            self._chain(objects.follow(runtime, *objects.layout.first_thread), _NEXT_THREAD), _MOST_THREADS
        ):
            # Each C library has the id somewhere near the start of its record of a thread.
            pthread = objects.number(state + objects.layout.pthread)
            with suppress(*UNREADABLE):
                words = memoryview(objects.read(pthread, 1024)).cast("i")
                if tid := next((word for word in words if word in tids), 0):
                    self._states[tid], self.tids[pthread] = state, tid

    def _chain(self, first: int, link: int) -> Iterator[int]:
        while first:
            yield first
            first = self.objects.follow(first, link)

    def _frames(self, tid: int) -> Iterator[int]:
        objects, layout = self.objects, self.objects.layout
        chain = self._chain(objects.follow(self._states[tid], *layout.top_frame), layout.caller)
        for frame in islice(chain, _MOST_FRAMES):
            if not layout.owner or objects.number(frame + layout.owner, 1) < _SHIM:
                yield frame

    def stack(self, tid: int) -> list[Frame]:
        """Innermost first, and as far as it can be read."""
        frames: list[Frame] = []
        with suppress(*UNREADABLE):
            frames.extend(each for each in map(self._describe, self._frames(tid)) if each.file != _INIT_SHIM)
        return frames

    def name(self, tid: int, method: str = "_bootstrap_inner") -> str:
        """The name of the `threading.Thread` whose method this thread is in, which by default is its own."""
        with suppress(*UNREADABLE):
            for frame in self._frames(tid):
                if (described := self._describe(frame)).function == method and described.path == "threading.py":
                    instance = self.objects.follow(frame, self.objects.layout.first_local)
                    return self.objects.text(self.objects.attribute(instance, "_name"))
        return ""

    def _describe(self, frame: int) -> Frame:
        objects, layout = self.objects, self.objects.layout
        code = objects.follow(frame, layout.code)
        body = code + layout.head
        if layout.minor < 11:
            offset = objects.number(frame + layout.instruction, 4) * (2 if layout.minor == 10 else 1)
        elif layout.minor >= 14 and layout.free_threaded:
            copy = objects.follow(code, _COPIES, 8 + 8 * objects.number(frame + _COPY_INDEX, 4))
            offset = objects.number(frame + layout.instruction) - copy
        else:
            offset = objects.number(frame + layout.instruction) - body - layout.bytecode
        table = objects.data(objects.follow(body, layout.line_table))
        line = line_of(offset, objects.number(body + layout.first_line, 4), table, layout.minor)
        file, function = (objects.text(objects.follow(body, layout.file + step)) for step in (0, 8))
        return Frame.of(file, line, function)


@contextmanager
def threads_of(pid: int) -> Iterator[Threads | None]:
    """None if the process is no Python that can be read."""
    with ExitStack() as exits:
        threads = None
        with suppress(*UNREADABLE):
            if runtime := runtime_of(pid):
                memory = exits.enter_context(open(f"/proc/{pid}/mem", "rb", buffering=0))
                threads = Threads(Objects(memory.fileno(), runtime.layout), runtime.address, procfs.threads_of(pid))
        yield threads
