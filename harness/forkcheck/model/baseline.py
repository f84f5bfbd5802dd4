"""A baseline: the findings that a project knows of and accepts. docs/ci.md explains how they are matched."""

import shlex
from typing import Any

from forkcheck.model.codec import FORMAT, Data
from forkcheck.model.plan import Plan
from forkcheck.model.signature import Signature, needs_of
from forkcheck.model.summary import Rate
from forkcheck.model.verdict import Invariant


class Entry(Data, kw_only=True):
    """One finding. `note` is the user's own, and the other keys are those of a finding and of its replay file."""

    id: str
    title: str = ""
    note: str = ""
    pool: str
    seen_on: str = ""
    """The pool's version and its interpreter."""
    invariant: Invariant
    kind: str
    text: str
    steps: list[str]
    sites: list[str]
    causes: list[str]
    triggers: list[list[str]] = []
    signatures: list[Signature] = []
    contract: dict[str, Any] = {}
    replays: Rate
    plan: Plan

    @property
    def subject(self) -> str:
        """The pool, or the command of a watched program."""
        return shlex.join(self.plan.program.arguments) if self.plan.program else self.pool

    @property
    def known_by(self) -> list[Signature]:
        """An earlier release stored only their parts."""
        sites = self.sites or [""]
        return [*self.signatures] or [Signature(self.invariant, self.kind, at, needs_of(self.causes)) for at in sites]


class Baseline(Data, kw_only=True):
    format: int = FORMAT
    accepted: list[Entry]
