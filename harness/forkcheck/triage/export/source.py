"""What the parts of an export share: the failure to show, and the means to write Python."""

import textwrap
from dataclasses import dataclass
from functools import cached_property

from forkcheck.model.contract import Subject
from forkcheck.model.errors import UsageError
from forkcheck.model.history import Called, History
from forkcheck.model.plan import Plan
from forkcheck.model.verdict import Breach, Invariant

Lines = list[str]


class Unexportable(UsageError):
    def __init__(self, why: str) -> None:
        super().__init__(f"this finding cannot be exported: {why}. `forkcheck replay` still shows it")


@dataclass
class Evidence:
    """`pool` is the name that the supervisor was given, with which a file can be found."""

    pool: str
    subject: Subject
    history: History
    invariant: Invariant
    breach: Breach
    folder: str = ""
    """Where the search was run."""

    @property
    def plan(self) -> Plan:
        return self.history.plan

    @cached_property
    def step(self) -> int:
        """The one that the owner had got to at the breach."""
        return [0, *(call.step for call in self.history.all(Called) if call.at <= self.breach.at)][-1]


def block(head: str, body: Lines) -> Lines:
    return [f"{head}:", *(textwrap.indent(line, "    ") for line in body or ["pass"])]


def when(conditions: list[str], body: Lines) -> Lines:
    """Empty conditions always hold."""
    return block(f"if {' and '.join(filter(None, conditions))}", body) if any(conditions) and body else body


def call(function: str, *arguments: object, **keywords: object) -> str:
    """Each argument is source, and one that is None is left out."""
    named = [f"{name}={value}" for name, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*(str(each) for each in arguments if each is not None), *named])})"


def sleep(milliseconds: float) -> Lines:
    return [f"time.sleep({milliseconds / 1000:g})"] if milliseconds else []
