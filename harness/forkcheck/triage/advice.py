"""The line of contract to suggest for a failure, if one is known to permit it."""

import tomllib

from msgspec.structs import replace

from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.faults import Role
from forkcheck.model.history import History
from forkcheck.model.tree import Tree
from forkcheck.model.verdict import Breach


def permit_for(history: History, breach: Breach) -> str:
    """The narrowest under which the same history breaks nothing."""
    lines = dict.fromkeys([breach.permit.replace("breaks-pool", "either"), breach.permit] if breach.permit else [])
    return next((line for line in lines if not judge(_reread(history, under(line, history.contract))).breaches), "")


def _reread(history: History, contract: Contract) -> History:
    first = [node.number for node in Tree.of(history).first_children()][: contract.helpers]
    helpers: dict[int, Role] = dict.fromkeys(first[history.contract.helpers :], "helper")
    return replace(history, contract=contract, roles=history.roles | helpers)


def under(line: str, contract: Contract) -> Contract:
    return codec.convert(codec.plain(contract) | tomllib.loads(line), Contract, line)
