"""The contents of pools.toml and blind.toml: what is searched, and the rules by which a finding is read."""

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forkcheck.model.service import is_service
from forkcheck.model.summary import Finding
from forkcheck.model.verdict import Invariant

_HARMS = {
    r"(worker|helper|owner)-death|stillbirth|interrupt": r"\g<0>",
    r"kill-master": "owner-death",
    r"broker-\w+": "broker-outage",
    r"failed-\w+": "failed-call",
    r"un(picklable|loadable)-\w+": "bad-pickle",
}
_BUG_SECONDS, _SERVICE_SECONDS, _POOL_SECONDS = 60, 50, 25


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Subject(Record):
    """A pool at one version. Without a `python` it is the program that is installed."""

    pool: str
    python: str = ""
    package: str = ""
    extras: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()
    old: bool = False
    contract: dict[str, str] = msgspec.field(default_factory=dict)

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.pool.partition(":")[0], self.package.partition("==")[2] or self.python]))

    def at(self, version: str) -> Subject:
        """Of its package, or else of Python."""
        if self.package:
            return replace(self, package=f"{self.package.partition('==')[0]}=={version}", pins=())
        return replace(self, python=version)


class Rule(Record, kw_only=True):
    """A finding fits if it breaks one of the invariants, and its text has all that it `shows` and none `without`."""

    invariants: tuple[Invariant, ...]
    shows: tuple[str, ...] = ()
    without: tuple[str, ...] = ()

    def fits(self, finding: Finding) -> bool:
        text = _text_of(finding)
        wanted, unwanted = ((re.search(each, text, re.MULTILINE) for each in of) for of in (self.shows, self.without))
        return finding.invariant in self.invariants and all(wanted) and not any(unwanted)


class Bug(Rule, kw_only=True):
    id: str
    subject: str
    trigger: str
    report: str = ""
    fixed: str = ""
    harms: tuple[str, ...] = ()
    seeds: int = 1

    def is_shown_by(self, finding: Finding) -> bool:
        """A finding with any further harm may have another cause."""
        return self.fits(finding) and ("any" in self.harms or harms_of(finding) == set(self.harms))


class Promise(Rule, kw_only=True):
    name: str
    text: str
    source: str
    pool: str = ""
    despite: tuple[str, ...] = ()


class Delay(Rule, kw_only=True):
    """What lasts only as long as a timer of the pool's, which forkcheck stretches."""

    pool: str
    text: str


class Catalogue(Record):
    format: int
    uses: tuple[str, ...] = ()
    undocumented: dict[str, list[str]] = msgspec.field(default_factory=dict)
    subjects: tuple[Subject, ...] = ()
    promises: tuple[Promise, ...] = ()
    delays: tuple[Delay, ...] = ()
    known: tuple[Bug, ...] = ()
    blind: tuple[Bug, ...] = ()

    @classmethod
    def read(cls, blind: Path | None = None) -> Catalogue:
        own = msgspec.toml.decode(Path(__file__).with_name("pools.toml").read_bytes(), type=cls)
        more = msgspec.toml.decode(blind.read_bytes(), type=cls) if blind else cls(format=own.format)
        subjects = {subject.name: subject for subject in (*own.subjects, *more.subjects)}
        if lost := [bug for bug in (*own.known, *more.blind) if bug.subject not in subjects]:
            raise ValueError(f"bug {lost[0].id} is in {lost[0].subject}, which is no subject")
        return replace(own, subjects=tuple(subjects.values()), blind=more.blind)

    def bugs_in(self, subject: Subject) -> list[Bug]:
        return [bug for bug in (*self.known, *self.blind) if bug.subject == subject.name]

    def seconds_for(self, subject: Subject) -> int:
        if self.bugs_in(subject):
            return _BUG_SECONDS
        return _SERVICE_SECONDS if is_service(subject.pool) else _POOL_SECONDS

    def delay_in(self, pool: str, finding: Finding) -> Delay | None:
        return next((delay for delay in self.delays if delay.pool == pool and delay.fits(finding)), None)

    def promise_broken_by(self, pool: str, finding: Finding) -> Promise | None:
        """A use that the catalogue does not name is taken to be undocumented, so that nobody is wrongly accused."""
        uses = [cause for cause in finding.causes if not _harm_in(cause)]
        # No pool says what becomes of a signal handler that its workers inherit.
        has_handler = any(step.startswith("install a handler") for step in finding.steps)
        is_documented = not has_handler and all(
            _is_among(use, self.uses) and not _is_among(use, self.undocumented.get(pool, ())) for use in uses
        )
        # Shrinking drops the shutdown wherever it can, so its absence is a harm only if the failure comes at the exit.
        at_exit = "interpreter's exit" in finding.breach.text and any("no shutdown" in step for step in finding.steps)
        harms = harms_of(finding) | ({"no-shutdown"} if at_exit else set())
        for promise in () if self.delay_in(pool, finding) else self.promises:
            is_covered = "any" in promise.despite or (is_documented and harms <= set(promise.despite))
            if promise.pool in ("", pool) and is_covered and promise.fits(finding):
                return promise
        return None


def harms_of(finding: Finding) -> set[str]:
    """What its plan does against the pool. A worker's death at birth is a harm of its own, and no other death."""
    harms = set(filter(None, map(_harm_in, finding.causes)))
    return harms - {"worker-death"} if "stillbirth" in harms else harms


def _harm_in(cause: str) -> str:
    return next((match.expand(harm) for each, harm in _HARMS.items() if (match := re.fullmatch(each, cause))), "")


def _is_among(cause: str, patterns: Iterable[str]) -> bool:
    return any(re.fullmatch(pattern, cause) for pattern in patterns)


def _text_of(finding: Finding) -> str:
    breach = finding.breach
    lines = [finding.title, *finding.causes, *finding.steps, breach.text, *breach.site.split("; "), *breach.details]
    return "\n".join(lines)
