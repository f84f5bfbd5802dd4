"""Where CPython keeps what is read here, on 64-bit Linux. The numbers are `offsetof` in each version's headers."""

from typing import NamedTuple


class Layout(NamedTuple):
    """A tuple is a chain of pointers to follow. The offsets within objects count from the end of the object's head."""

    minor: int
    first_thread: tuple[int, ...]
    """From `_PyRuntime`."""
    pthread: int
    top_frame: tuple[int, ...]
    caller: int
    code: int
    instruction: int
    first_local: int
    owner: int = 0
    """Of a frame: where it says whether it is only a shim of the interpreter's."""
    bytecode: int = 0
    first_line: int = 52
    file: int = 96
    """The function's name follows."""
    line_table: int = 120
    shared_keys: int = 864
    ascii_text: int = 24
    other_text: int = 40
    free_threaded: bool = False

    @property
    def head(self) -> int:
        return 32 if self.free_threaded else 16


_3_9 = Layout(9, (40, 8), 176, (24,), 24, 32, 104, 360, 0, 0, 24, 88, 104, 848, ascii_text=32, other_text=56)
_3_13 = Layout(13, (640, 7344), 152, (72,), 8, 0, 56, 72, 70, 184)
_3_14 = Layout(14, (816, 7344), 152, (72,), 8, 0, 56, 80, 74, 192)
_3_15 = _3_14._replace(minor=15, first_thread=(944, 7336), pthread=176, shared_keys=872)

LAYOUTS = {
    (layout.minor, layout.free_threaded): layout
    for layout in (
        _3_9,
        _3_9._replace(minor=10, instruction=96, first_local=352, shared_keys=856),
        Layout(11, (48, 16), 152, (56, 8), 48, 32, 56, 72, 69, 168, 56, shared_keys=856, ascii_text=32, other_text=56),
        Layout(12, (48, 72), 136, (56, 0), 8, 0, 56, 72, 70, 176),
        _3_13,
        _3_13._replace(free_threaded=True),
        _3_14,
        _3_14._replace(free_threaded=True, owner=78),
        _3_15,
        _3_15._replace(free_threaded=True, owner=78),
    )
}
