"""The pool's source as the page shows it: each line with what became of it."""

from pathlib import Path
from typing import Literal, NamedTuple

from forkcheck.model.lines import SourceFile
from forkcheck.model.summary import Summary
from forkcheck.report import stored
from forkcheck.report.statements import Statement, statements_of

State = Literal["", "ran", "attacked", "unrun", "missed"]
"""A line that is `missed` begins an error branch that never ran."""

_MOST_LINES = 10_000
"""Files beyond so many lines get only their figures, which bounds the size of the page."""


class Listing(NamedTuple):
    name: str
    statements: int
    ran: int
    attacked: int
    missed: list[tuple[int, str, str]]
    """The number, the function and the text of each such line."""
    lines: list[tuple[State, str]]


def listings(summary: Summary, folder: Path) -> list[Listing]:
    shown, room = [], _MOST_LINES
    for listing in map(_listing, stored.sources_in(folder, summary)):
        room -= len(listing.lines)
        shown.append(listing if room >= 0 else listing._replace(lines=[]))
    return shown


def _listing(file: SourceFile) -> Listing:
    statements, texts = statements_of(file), file.text.removesuffix("\n").expandtabs().split("\n")
    states = {line: _state(each) for each in reversed(statements) for line in each.lines}
    missed = [(each.lines.start, each.function) for each in statements if _state(each) == "missed"]
    return Listing(
        file.name,
        len(statements),
        sum(each.ran for each in statements),
        sum(each.attacked for each in statements),
        [(line, function, "".join(texts[line - 1 : line]).strip()) for line, function in missed],
        [(states.get(number, ""), text) for number, text in enumerate(texts, 1)],
    )


def _state(statement: Statement) -> State:
    if statement.ran:
        return "attacked" if statement.attacked else "ran"
    return "missed" if statement.is_error_branch else "unrun"
