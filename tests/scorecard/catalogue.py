"""The contents of pools.toml, and the results that the scorecard keeps."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from forkcheck.model.verdict import Invariant, Status

HARMS = frozenset(
    {
        "worker-death",
        "helper-death",
        "owner-death",
        "stillbirth",
        "interrupt",
        "failed-call",
        "bad-pickle",
        "no-shutdown",
    }
)
"""The traits of a finding that go beyond documented use."""


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Subject(Record):
    """`later` is a version to replay each finding on: of the package, or else of Python."""

    pool: str
    python: str
    package: str = ""
    later: str = ""
    seconds: int = 120
    contract: dict[str, str] = msgspec.field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.pool.partition(':')[0]}-{self.package.partition('==')[2] or self.python}"

    def successor(self) -> Subject:
        if self.package:
            return replace(self, package=f"{self.package.partition('==')[0]}=={self.later}")
        return replace(self, python=self.later)


class Entry(Record):
    """A finding. `later` is the verdict of its replay on the later version."""

    replay: str
    invariant: Invariant
    also: list[Invariant]
    steps: list[str]
    symptom: str
    traits: list[str]
    failed: int
    tried: int
    later: str = ""

    @property
    def harms(self) -> frozenset[str]:
        return HARMS.intersection(self.traits)


class Card(Record, omit_defaults=False):
    """What one search found. `left_out` counts the findings that rest on a time limit and did not replay."""

    title: str
    seed: int
    seconds: int
    cores: int
    runs: int
    verdicts: dict[Invariant, Status]
    findings: list[Entry]
    left_out: int
    format: int = 1


class Promise(Record):
    name: str
    text: str
    source: str
    invariants: list[Invariant]
    pool: str = ""
    despite: list[str] = msgspec.field(default_factory=list)
    unless: dict[str, list[str]] = msgspec.field(default_factory=dict)
    """For a pool, the uses that it documents to differ."""

    def is_broken_by(self, pool: str, entry: Entry) -> bool:
        covered = "anything" in self.despite or entry.harms <= set(self.despite)
        differs = not set(entry.traits).isdisjoint(self.unless.get(pool, ()))
        return self.pool in ("", pool) and entry.invariant in self.invariants and covered and not differs


class Known(Record):
    """A bug that was known beforehand. Each of its `traits` lists alternatives, parted by `|`."""

    subject: str
    trigger: str
    traits: list[str]
    report: str = ""

    def is_shown_by(self, entry: Entry) -> bool:
        """A finding with any further harm may have another cause."""
        choices = [set(trait.split("|")) for trait in self.traits]
        spare = entry.harms - set().union(*choices) - {"no-shutdown"}
        if "initializer" in self.traits:
            spare -= {"stillbirth"}
        return all(choice & {entry.invariant, *entry.traits} for choice in choices) and not spare and entry.failed > 0


class Catalogue(Record):
    format: int
    subjects: list[Subject]
    promises: list[Promise]
    known: list[Known]

    @classmethod
    def read(cls) -> Catalogue:
        return msgspec.toml.decode(Path(__file__).with_name("pools.toml").read_bytes(), type=cls)

    def promise_broken_by(self, pool: str, entry: Entry) -> Promise | None:
        return next((promise for promise in self.promises if promise.is_broken_by(pool, entry)), None)
