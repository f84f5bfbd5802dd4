"""What a search leaves on disk: its summary, and a replay file for each finding. docs/reports.md explains the keys."""

import math
from typing import Any, Literal

from forkcheck.model.account import Account
from forkcheck.model.codec import FORMAT, Data
from forkcheck.model.contract import Count, Subject
from forkcheck.model.faults import Phase
from forkcheck.model.lines import LineTotals
from forkcheck.model.pairs import Pairs
from forkcheck.model.plan import Plan
from forkcheck.model.signature import Signature, Trigger, needs_of
from forkcheck.model.verdict import Breach, Invariant, Status

_STEADY_RATE = 0.9
_MISS_CHANCE, _MOST_RUNS = 0.001, 200


class Rate(Data):
    failed: Count = 0
    tried: Count = 0

    @property
    def is_steady(self) -> bool:
        return self.failed >= max(_STEADY_RATE * self.tried, 1)

    @property
    def never_came_back(self) -> bool:
        return self.tried > 0 and not self.failed

    @property
    def runs_to_be_sure(self) -> int:
        """After so many runs without a failure, the bug is gone."""
        rate = min((self.failed + 1) / (self.tried + 2), 0.99)
        return min(math.ceil(math.log(_MISS_CHANCE) / math.log1p(-rate)), _MOST_RUNS) if self.tried else _MOST_RUNS


class Replay(Data, kw_only=True):
    """`folder` is where the search ran. A pool's file or module is looked for there if it is not found here."""

    format: int = FORMAT
    pool: str
    seen_on: str = ""
    """The pool's version and its interpreter."""
    python: str | None = None
    folder: str = ""
    folders: list[str] = []
    """Further folders to import from. A relative one is taken from the root of the project that holds this file."""
    contract: dict[str, Any] = {}
    invariant: Invariant
    signatures: list[Signature] = []
    replays: Rate
    plan: Plan


class Finding(Data, kw_only=True):
    """`replay` and `history` are relative to the report's folder. `also` are other invariants that its cause breaks."""

    title: str = ""
    trigger: Trigger | None = None
    invariant: Invariant
    also: list[Invariant] = []
    breach: Breach
    symptoms: list[str] = []
    """What else came of its cause, in other runs."""
    where: str = ""
    causes: list[str]
    steps: list[str]
    scenario: str = ""
    runs: int = 1
    replays: Rate
    shrunk: bool = False
    exportable: bool = True
    replay: str = ""
    history: str = ""
    subject: str = ""
    """The pool's title, in a report that merges several pools."""
    sites: list[str] = []
    """Each site at which it was seen."""
    triggers: list[list[str]] = []
    """The least that the plans which showed it had in them."""
    signatures: list[Signature] = []

    @property
    def known_by(self) -> list[Signature]:
        """An earlier release stored only their parts."""
        sites = self.sites or [self.breach.site]
        return self.signatures or [
            Signature(self.invariant, self.breach.kind, at, needs_of(self.causes)) for at in sites
        ]


class Accepted(Data, kw_only=True):
    """What became of an entry of the baseline. It is `untried` if the search had no fair chance to see it."""

    id: str
    pool: str
    invariant: Invariant
    text: str
    note: str = ""
    runs: int = 0
    state: Literal["present", "untried", "fixed"] = "untried"


class Tally(Data):
    """One invariant over all runs."""

    verdict: Status = "not-applicable"
    passed: int = 0
    failed: int = 0
    inconclusive: int = 0
    accepted: int = 0
    """Runs that failed only as the baseline accepts. They are not among the `failed`."""
    exercised: dict[str, int] = {}
    doubts: list[str] = []
    """The first few reasons why runs were `inconclusive`."""


class Standing(Data):
    """One pool in a report that merges several."""

    verdict: Literal["pass", "fail", "inconclusive"]
    reasons: list[str] = []
    runs: int = 0
    failed_runs: int = 0


class Coverage(Data):
    """A point is covered once every fault that suits it has fired there."""

    known: int = 0
    covered: int = 0
    faults: dict[str, int] = {}


class Summary(Data, kw_only=True):
    format: int = FORMAT
    command: str
    verdict: Literal["pass", "fail", "inconclusive"] = "inconclusive"
    reasons: list[str] = []
    subject: Subject
    seed: int | None = None
    runs: int = 0
    failed_runs: int = 0
    doubts: dict[str, int] = {}
    seconds: float = 0
    scenarios: dict[str, int] = {}
    invariants: dict[Invariant, Tally] = {}
    findings: list[Finding] = []
    sample: str = ""
    """The history of a passing run, relative to the report's folder."""
    exercised: dict[str, int] = {}
    not_exercised: list[str] = []
    left_out: list[str] = []
    """Those of them that the scenarios never draw, however long the search."""
    coverage: dict[Phase, Coverage] = {}
    pairs: Pairs | None = None
    lines: LineTotals | None = None
    account: Account | None = None
    host: dict[str, str] = {}
    targets: list[Invariant] = []
    """The invariants that had to be exercised for a pass."""
    required: list[str] = []
    """The faults and calls that had to be. Where any of several will do, they are joined by `or`."""
    shards: list[str] = []
    accepted: list[Accepted] = []
    pools: dict[str, Standing] = {}
    """By title, in a report that merges several."""
