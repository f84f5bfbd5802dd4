"""Which processes of a watched program are its workers, and how far that is known.

The workers are the topmost processes that run one program side by side. That is a guess, unless they match
`workers_match`, report tasks, or are the program's own children. So each reading has two bounds: how many were surely
at work at once, and how many may have been. A limit that lies between the two is neither kept nor broken.
"""

import re
import signal
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from forkcheck.model.crowds import peak, width
from forkcheck.model.faults import Role
from forkcheck.model.node import Node
from forkcheck.model.tree import Tree
from forkcheck.targets.command.candidates import candidates_among
from forkcheck.targets.command.kinship import is_copy, is_from_shell, outlives, program_of, reports, shells_with_jobs

_NUMBERS = re.compile(r"[\d.]+")
_LONGEST_CHAIN = 3
"""Copies under copies: a keeper, a worker, and a child for its task. More may each be at work."""


class Reading:
    """`nodes` are in the order of their birth, and hold the ancestors of each."""

    def __init__(self, tree: Tree, nodes: Collection[Node]) -> None:
        history = tree.history
        assert history.plan.program
        self._victims = history.victims
        self._nodes = nodes
        self._pattern = history.plan.program.workers_match
        self._limit = history.plan.workers
        self._shells_with_jobs = shells_with_jobs(nodes)
        self.candidates = candidates_among(tree, nodes, self._pattern)
        self._reporters = [node for node in self.candidates if reports(node)]
        self._families = self._families_of(self.candidates)
        self.teams = self._teams()
        """The families that could be the pool."""
        self.workers = self._workers()

    def _families_of(self, nodes: list[Node]) -> dict[tuple[str, ...], list[Node]]:
        """By the programs that lead to them. The middle process of a double fork is passed over."""
        members, families = set(nodes), defaultdict(list)
        lines: dict[Node, tuple[str, ...]] = {}
        for node in nodes:
            lines[node] = next((lines[above] for above in node.ancestors if above in lines), ())
            if reports(node) or not any(child in members and outlives(child, node) for child in node.children):
                lines[node] += ("" if self._pattern else program_of(node),)
                families[lines[node]].append(node)
        return families

    def _teams(self) -> list[list[Node]]:
        teams: dict[tuple[str, ...], list[Node]] = {}
        for line, family in sorted(self._families.items(), key=lambda item: len(item[0])):
            is_team = len(family) > 1 and peak(family) >= min(self._limit, 2)
            if is_team and not any(line[: len(other)] == other for other in teams):
                teams[line] = family
        return list(teams.values())

    @cached_property
    def _own_children(self) -> set[Node]:
        """Those with nothing but helpers between them and the owner."""
        return {node for line, family in self._families.items() if len(line) == 1 for node in family}

    def _workers(self) -> list[Node]:
        if self._reporters:
            at_work = {each for node in self._reporters for each in (node, *node.ancestors)}
            teams = [team for team in self.teams if not at_work.isdisjoint(team)]
            return max([*teams, self._reporters], key=peak)
        if self.teams:
            return max(self.teams, key=_lifetime)
        if self._pattern:
            return self._families[max(self._families, key=len)] if self._families else []
        # An only child may be the pool's parent under a wrapper, which a kill of a worker must spare.
        workers, members = [node for node in self.candidates if node in self._own_children], set(self.candidates)
        while len(workers) == 1 and (children := [child for child in workers[0].children if child in members]):
            workers = children
        return workers

    def _are_own_jobs(self, nodes: list[Node]) -> bool:
        return all(node in self._own_children and (node.in_background or not is_from_shell(node)) for node in nodes)

    def _surely_workers(self, team: list[Node]) -> list[Node]:
        # GNU parallel first tries how many processes it may have, and kills them.
        is_spared = (node for node in team if node.status != -signal.SIGKILL or node.number in self._victims)
        if first := next(is_spared, None):
            team = [node for node in team if node.died is None or node.died >= first.born]
        if self._pattern:
            return [node for node in team if node.in_background or node.parent not in self._shells_with_jobs]
        if self._reporters:
            return []
        own = [node for node in team if self._are_own_jobs([node])]
        # Among many with one command line, one with another may well be a producer, or a server's cache manager.
        alike: defaultdict[str, list[Node]] = defaultdict(list)
        for node in own:
            alike[_NUMBERS.sub("", node.title)].append(node)
        most = max(alike.values(), key=len, default=[])
        return most if len(most) > 1 else own

    @property
    def fewest(self) -> int:
        """However the tree is read, so many workers were alive at once."""
        sure = min((peak(self._surely_workers(team)) for team in self.teams), default=0)
        return max(sure, peak(self._reporters))

    @property
    def most(self) -> int:
        """However the tree is read, no more workers were alive at once."""
        workers = set(self.workers)
        if not self.teams and (chain := peak(list(filter(is_copy, self.candidates)))) > _LONGEST_CHAIN:
            return max(chain, width(self.candidates).side_by_side)
        are_copies = bool(self.teams) and all(map(is_copy, workers))
        is_settled = self._pattern or self._reporters or are_copies
        if not (is_settled or (self.teams == [self.workers] and self._are_own_jobs(self.workers))):
            return width(self.candidates).side_by_side
        theirs: set[Node] = set()
        for node in self.candidates:
            is_beneath = node.parent in workers or node.parent in theirs
            # A worker's copies of itself may be the real workers, under one parent of several.
            is_in_doubt = (
                node in workers or outlives(node, node.parent) or (is_copy(node) and node.parent not in theirs)
            )
            if is_beneath and not is_in_doubt:
                theirs.add(node)
        # Other programs beside such workers are not of their pool, but may be the pool in their place.
        programs = set(map(program_of, workers)) if is_settled and not self._pattern else None
        groups: defaultdict[bool, list[Node]] = defaultdict(list)
        for node in self.candidates:
            if node not in theirs:
                groups[programs is None or program_of(node) in programs].append(node)
        widths = [width(group).side_by_side for group in groups.values()]
        # A worker with more children than the limit may itself be the pool's parent.
        return max(peak(workers), width(workers | theirs).under_one, *widths)

    def roles(self) -> dict[Node, Role]:
        """Any other process is a subprocess."""
        above: dict[Node, Role] = {}
        for worker in self.workers:
            for ancestor in worker.ancestors:
                if ancestor in above:
                    break
                above[ancestor] = "helper"
        helpers: dict[Node, Role] = {node: "helper" for node in self._nodes if node.declared_helper}
        return helpers | above | dict.fromkeys(self.workers, "worker")


def _lifetime(family: list[Node]) -> int:
    end = max(max(node.born, node.died or 0) for node in family)
    return sum((end + 1 if node.died is None else node.died) - node.born for node in family)
