"""What the scorecard has measured so far. The page is a function of this and the catalogue."""

from pathlib import Path

import msgspec
from catalogue import Bug, Record

from forkcheck.model import codec
from forkcheck.model.summary import Rate
from forkcheck.model.verdict import Invariant, Status


class Cause(Record):
    """A finding that replays. `file` names its replay file and, if `script` has a failure, its script."""

    file: str
    invariant: Invariant
    also: list[Invariant]
    title: str
    steps: list[str]
    where: str
    replays: Rate
    bugs: tuple[str, ...] = ()
    delay: str = ""
    promise: str = ""
    script: Rate | None = None

    @property
    def is_bold(self) -> bool:
        return bool(self.promise and self.steps and self.replays.failed and self.script and self.script.failed)


class Card(Record):
    """What a search says of a current version. `left_out` counts the findings that did not replay."""

    verdicts: dict[Invariant, Status]
    causes: list[Cause]
    left_out: int


class Search(Record):
    """`outcomes` has, for each bug that it was to look for, "found" or else why not."""

    subject: str
    seed: int
    title: str
    seconds: int
    runs: int
    cores: int
    at_once: int
    outcomes: dict[str, str]
    card: Card | None = None


class Results(Record, omit_defaults=False):
    """`blind` has the first search for each blind bug. No later one is blind, so it is never replaced."""

    format: int = 2
    searches: list[Search] = msgspec.field(default_factory=list)
    blind: dict[str, Search] = msgspec.field(default_factory=dict)
    errors: list[str] = msgspec.field(default_factory=list)
    """The subjects whose last search could not run."""

    @classmethod
    def read(cls, path: Path) -> Results:
        return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()

    def write(self, path: Path) -> None:
        codec.write_json(path, self)

    def of(self, subject: str) -> list[Search]:
        return [search for search in self.searches if search.subject == subject]

    def searches_for(self, bug: Bug) -> list[Search]:
        if bug.id in self.blind:
            return [self.blind[bug.id]]
        return [search for search in self.searches if bug.id in search.outcomes]

    def is_found(self, bug: Bug) -> bool | None:
        """Whether most of its seeds find it, or None while that is open."""
        hits = [search.outcomes[bug.id] == "found" for search in self.searches_for(bug)]
        return next((outcome for outcome in (True, False) if 2 * hits.count(outcome) > bug.seeds), None)
