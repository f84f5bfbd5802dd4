"""Which lines of the pool's code ran, and at which a fault fired."""

from forkcheck.model.codec import FORMAT, Data

Lines = dict[str, set[int]]
"""By the path of their file."""


def _add(known: Lines, more: Lines) -> bool:
    """Returns whether any was new."""
    new = {file: lines for file, lines in more.items() if not lines <= known.get(file, set())}
    for file, lines in new.items():
        known.setdefault(file, set()).update(lines)
    return bool(new)


class Reach(Data):
    """Of one run or of many. It `is_partial` if any was not recorded. A supervisor tells only once that a line ran."""

    ran: Lines = {}
    attacked: Lines = {}
    is_partial: bool = False

    def add(self, more: Reach) -> bool:
        """Returns whether any line was new, or was attacked for the first time."""
        self.is_partial |= more.is_partial
        return _add(self.ran, more.ran) | _add(self.attacked, more.attacked)


class SourceFile(Data):
    """`name` is its path from its top package on. `text` is kept so that a report can be read on any machine."""

    name: str
    path: str
    text: str
    ran: list[int]
    attacked: list[int]


class Sources(Data, kw_only=True):
    """The file `lines.json` of a report."""

    format: int = FORMAT
    files: list[SourceFile]


class LineTotals(Data, kw_only=True):
    """The statements in the functions of the files that the pool used. `missed` error branches are `file:line`."""

    statements: int
    ran: int
    attacked: int
    error_branches: int
    missed: list[str]
    is_partial: bool = False
    """Whether only some of the runs were recorded."""
