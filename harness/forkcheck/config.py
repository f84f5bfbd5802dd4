"""A scenario as it applies to one pool."""

from dataclasses import dataclass
from typing import Any

from forkcheck.model import codec, features
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.scenario import PoolChoice, Scenario


@dataclass(frozen=True)
class Campaign:
    """`options` and `overrides` (of the contract) are the user's. Each plan has one value of each of those options."""

    scenario: Scenario
    subject: Subject
    contract: Contract
    options: dict[str, list[Any]]
    overrides: dict[str, Any]

    @classmethod
    def of(cls, scenario: Scenario, subject: Subject, choices: list[PoolChoice]) -> "Campaign":
        """Later choices win."""
        options = {name: value for choice in choices for name, value in choice.options.items()}
        overrides = {key: value for choice in choices for key, value in choice.contract.items()}
        contract = codec.convert(subject.contract | overrides, Contract, "contract")
        values = {name: value if isinstance(value, list) and value else [value] for name, value in options.items()}
        return cls(scenario, subject, contract, values, overrides)

    @property
    def uses(self) -> list[str]:
        wanted = self.scenario.load.uses
        return [use for use in self.subject.offers if wanted == "all" or use in wanted]

    @property
    def task_kinds(self) -> list[Any]:
        allowed = {"nested": "nested" in self.subject.offers, "daemon": self.contract.ends_task_children}
        return [kind for kind in self.scenario.load.kinds if allowed.get(kind, True)] or ["return"]

    @property
    def varied_options(self) -> dict[str, list[Any]]:
        """The adapter's own options, which a plan may set or leave."""
        offered = self.subject.options if self.scenario.vary_options else {}
        return {name: values for name, values in offered.items() if values and name not in self.options}

    def allows(self, options: dict[str, Any]) -> bool:
        chosen = {features.option(*item) for item in options.items()}
        return not any(chosen.issuperset(conflict) for conflict in self.subject.conflicts)
