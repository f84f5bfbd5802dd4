"""Tries each fault at each recorded point.

Three queues take turns: places that no fault has been tried at; the faults that pools meet most, such as a call that
overtakes a thread; and all the rest. In the last the kinds of fault take turns, and each kind goes to the point least
like those that it has had.
"""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import batched, zip_longest
from random import Random
from typing import NamedTuple, get_args
from zlib import crc32

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.faults import EFFECTS
from forkcheck.faults.interface import Aim, FaultPoint
from forkcheck.faults.kill import HANDLED
from forkcheck.model import features
from forkcheck.model.faults import Anchor, Fault, Phase
from forkcheck.model.history import Executed, History
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Coverage
from forkcheck.search.fault_points import points_in
from forkcheck.search.place_points import places_in

_MOST_PAUSES = 64
"""In one run."""


class Attack(NamedTuple):
    at: FaultPoint
    faults: Aim

    @property
    def is_pause(self) -> bool:
        return [fault.kind for fault in self.faults] == ["place-pause"]

    @property
    def is_harsh(self) -> bool:
        """A failed call or a kill on the spot forces an error path, so a new point gets that first."""
        return len(self.faults) == 1 and (self.faults[0].kind == "aimed-fail" or self.faults[0].is_kill)

    @property
    def is_common(self) -> bool:
        """A worker's death, or a machine that has run out of something."""
        return self.is_harsh and (self.faults[0].kind == "aimed-fail" or self.faults[0].victim == "worker")

    @property
    def is_mid_message(self) -> bool:
        return self.at.phase in ("receiving", "replying") and self.at.point.syscall in ("read", "write")

    @property
    def kind(self) -> Hashable:
        """What has turns of its own. At places, so has each call that overtakes a thread or is interrupted."""
        at, last = self.at, self.faults[-1].kind
        if not at.point.place:
            return self.variety
        is_race = self.is_pause and at.role == "owner"
        return last, is_race, at.calls if last == "place-interrupt" or (is_race and at.precedes_call) else ()

    @property
    def variety(self) -> Hashable:
        variety = tuple((fault.action, fault.target) for fault in self.faults)
        actor = self.at.point.actor
        return self.at.role, bool(actor and actor.thread), self.at.point.side == "during", variety

    @property
    def likeness(self) -> Hashable:
        """A death at a place has few ways to go, so what led there is left out."""
        is_kill = self.at.point.place and any(fault.is_kill for fault in self.faults)
        return self.at.spot, self.variety, None if is_kill else self.at.path


@dataclass(order=True)
class FaultTrial:
    """One run of a sweep."""

    rank: tuple[int, float]
    workload: Plan = field(compare=False)
    attacks: list[Attack] = field(compare=False)
    is_first: bool = field(default=False, compare=False)
    """Whether it is there to attack its places for the first time."""
    is_put_off: bool = field(default=False, compare=False)

    @property
    def plan(self) -> Plan:
        faults, workload = tuple(fault for attack in self.attacks for fault in attack.faults), self.workload
        handlers = () if workload.open_ended else sorted({*workload.handlers, *({HANDLED} & set(faults[0].signals))})
        return replace(workload, faults=faults, handlers=tuple(handlers))

    @property
    def lot(self) -> int:
        """Each machine records its own points, so they are dealt to shards by their places, and not by their order."""
        return _lot(self.attacks[0].at.spot)


class Sweep:
    def __init__(self, campaign: Campaign, seed: int) -> None:
        self._campaign = campaign
        self._random = Random(seed)
        self._first: deque[FaultTrial] = deque()
        self._common: list[FaultTrial] = []
        self._by_kind: dict[Hashable, list[FaultTrial]] = {}
        """Heaps, in the order of their turns."""
        self._last: deque[FaultTrial] = deque()
        self._taken = 0
        self._is_slow = False
        """Of the workload that is being learnt."""
        self._usual_options: object = None
        self._known: dict[Hashable, Phase] = {}
        self._attacked: set[Hashable] = set()
        self._seen: Counter[Hashable] = Counter()
        self._fired: Counter[tuple[Phase, str]] = Counter()

    def learn(self, history: History) -> None:
        """Take in the points of a recorded run."""
        plan = history.plan
        self._is_slow = bool(history.first(Executed))
        self._usual_options = self._usual_options if self._known else plan.options
        at_calls = [attack for at in points_in(history) for attack in self._attacks(at, plan)]
        self._random.shuffle(at_calls)
        at_calls.sort(key=lambda attack: (not attack.is_common, not attack.is_harsh))
        is_large = "large-payload" in features.of(plan)
        for attack in at_calls:
            at = attack.at
            # A slow variant has many points of its own, which would crowd out all else.
            if self._is_new(attack) and not (self._is_slow and plan.options != self._usual_options):
                self._add_first(plan, [attack], 1)
            elif attack.is_common:
                alike = (at.spot, at.phase, at.point.side, attack.variety, is_large, plan.lives)
                heapq.heappush(self._common, self._trial(plan, [attack], self._seen[alike] - attack.is_mid_message))
                self._seen[alike] += 1
            else:
                self._add(plan, [attack], self._seen[attack.likeness])
            self._seen[attack.likeness] += 1
        self._learn_places(plan, [attack for at in places_in(history) for attack in self._attacks(at, plan)])

    def _learn_places(self, plan: Plan, attacks: list[Attack]) -> None:
        """There are ten places to a system call, so none is tried twice in the same way, and pauses share runs."""
        new = [attack for attack in attacks if attack.is_pause and self._is_new(attack)]
        self._random.shuffle(new)
        # A pause may hide the race of a later one, so each is tried again apart from the others.
        self._add_first(plan, new, _MOST_PAUSES)
        alike: defaultdict[Hashable, list[Attack]] = defaultdict(list)
        for attack in attacks:
            self._is_new(attack)
            if not self._seen[attack.likeness]:
                alike[attack.likeness].append(attack)
        self._seen.update(alike.keys())
        rounds: defaultdict[Hashable, defaultdict[Anchor, list[Attack]]] = defaultdict(lambda: defaultdict(list))
        for first, *others in alike.values():
            if first.is_pause and first.at.precedes_call:
                # The pool comes to rest between such rounds, so there one pause cannot hide another.
                anchored = rounds[first.kind]
                chosen = min([first, *others], key=lambda attack: len(anchored[attack.at.anchor]))
                anchored[chosen.at.anchor].append(chosen)
            else:
                self._add(plan, [first], self._seen[first.at.spot, first.kind])
                self._seen[first.at.spot, first.kind] += 1
        for anchored in rounds.values():
            for together in zip_longest(*anchored.values()):
                company = [*filter(None, together)]
                if company[0].at.role == "owner":
                    heapq.heappush(self._common, self._trial(plan, company, 0))
                else:
                    self._add(plan, company)

    def _is_new(self, attack: Attack) -> bool:
        """Its place is known from here on."""
        is_new = attack.at.spot not in self._known
        self._known.setdefault(attack.at.spot, attack.at.phase)
        return is_new

    def _add_first(self, plan: Plan, attacks: list[Attack], together: int) -> None:
        """The few points inside a call go ahead of the rest, since only they leave a message half sent."""
        for share in batched(attacks, together, strict=False):
            add = self._first.appendleft if share[0].at.point.side == "during" else self._first.append
            add(FaultTrial((0, 0), plan, [*share], is_first=True))

    def _add(self, plan: Plan, attacks: list[Attack], repeats: int = 0) -> None:
        heapq.heappush(self._by_kind.setdefault(attacks[0].kind, []), self._trial(plan, attacks, repeats))

    def _trial(self, plan: Plan, attacks: list[Attack], repeats: int) -> FaultTrial:
        """A run with more faults is worth more, and one that starts fresh interpreters takes several times as long."""
        return FaultTrial((repeats + self._is_slow - len(attacks), self._random.random()), plan, attacks)

    def _attacks(self, at: FaultPoint, plan: Plan) -> Iterator[Attack]:
        campaign, kinds = self._campaign, self._campaign.scenario.faults.kinds
        for effect in EFFECTS.values():
            for faults in effect.aims_at_place(at) if at.point.place else effect.aims_at(at):
                is_fair = all(fault.kind in kinds and campaign.may_aim(fault) for fault in faults)
                if is_fair and (plan.lives == 1 or _may_leak(faults)):
                    yield Attack(at, faults)

    @property
    def has_trials(self) -> bool:
        return bool(self._first or self._common or self._by_kind or self._last)

    def next_trial(self) -> FaultTrial | None:
        self._taken += 1
        # A run covers dozens of places and only one system call, so new places are worth a second turn.
        again = [self._first] if self._first and self._first[0].attacks[0].at.point.place else []
        queues = [queue for queue in (self._common, self._first, self._by_kind, *again) if queue]
        if not queues:
            return self._last.popleft() if self._last else None
        if (queue := queues[(self._taken - 1) % len(queues)]) is self._first:
            return self._first.popleft()
        if queue is self._common:
            return heapq.heappop(self._common)
        trial = heapq.heappop(trials := self._by_kind.pop(kind := next(iter(self._by_kind))))
        if trials:
            self._by_kind[kind] = trials
        return trial

    def put_off(self, trial: FaultTrial) -> None:
        trial.is_put_off = True
        self._last.append(trial)

    def report(self, trial: FaultTrial, fired: Collection[int]) -> None:
        """What missed is tried once more in the end. Pauses that shared a first run are tried in smaller company."""
        missed, index = [], 0
        for attack in trial.attacks:
            index += len(attack.faults)
            if all(each in fired for each in range(index - len(attack.faults), index)):
                self._attacked.add(attack.at.spot)
                self._fired[self._known[attack.at.spot], attack.faults[-1].kind] += 1
            else:
                missed.append(attack)
        if trial.is_first and len(trial.attacks) > 1:
            missed = [attack for attack in missed if attack.at.spot not in self._attacked]
            self._add_first(trial.workload, missed, len(trial.attacks) // 2)
        elif missed and not trial.is_put_off:
            self.put_off(FaultTrial(trial.rank, trial.workload, missed))

    def add_coverage(self, coverage: dict[Phase, Coverage], is_ours: Callable[[int], bool]) -> None:
        """A shard counts only the places that are dealt to it, so that the shards' counts add up."""
        for phase in get_args(Phase):
            coverage.setdefault(phase, Coverage())
        for spot, phase in self._known.items():
            coverage[phase].known += 1
            coverage[phase].covered += spot in self._attacked and is_ours(_lot(spot))
        for (phase, kind), count in self._fired.items():
            coverage[phase].faults[kind] = coverage[phase].faults.get(kind, 0) + count


def _lot(spot: Hashable) -> int:
    return crc32(ascii(spot).encode())


def _may_leak(faults: tuple[Fault, ...]) -> bool:
    """Several lives are slow, so they get only the faults that send a pool down an error path."""
    return len(faults) == 1 and (faults[0].kind == "aimed-fail" or (faults[0].lethal and faults[0].victim == "worker"))
