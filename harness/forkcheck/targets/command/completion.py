"""What shows only at the end of a watched program's run: its workers, its ending, and the fate of each task."""

import re
import shlex
import signal
from collections import Counter
from itertools import takewhile

from forkcheck.invariants.facts import Facts, listing
from forkcheck.model.crowds import peak
from forkcheck.model.history import OWNER, Called, Cut, Doubted, Ended, Exited, History, Reaped, Stall
from forkcheck.model.node import Node
from forkcheck.model.program import Program
from forkcheck.model.tree import Tree
from forkcheck.targets.command.books import close_books
from forkcheck.targets.command.kinship import program_of
from forkcheck.targets.command.recovery import recovery_of
from forkcheck.targets.command.roles import Reading

_CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE}
_PLAIN_WORD = re.compile(r"[/-]*[a-zA-Z][\w/.:-]*")
_LEAVING_NS = 250_000_000
"""A child that dies later than this before its parent is part of the same ending, and init may reap it."""


def complete(history: History) -> None:
    tree, program = Tree.of(history), history.plan.program
    if not program or not tree.nodes:
        return
    # One that a sample first sees dead may have died long before.
    reading = Reading(tree, [node for node in tree.nodes.values() if not history.sampled or node.died != node.born])
    roles = reading.roles()
    history.roles = {number: roles.get(node, "subprocess") for number, node in tree.nodes.items()}
    history.bounded = program.bounded
    facts = Facts(history)
    ending = _ending(facts, program)
    history.events.append(ending)
    close_books(tree, ending)
    recovery = recovery_of(tree, ending.at) if ending.how == "as told" else None
    history.events += filter(
        None, [recovery, _guess(history, reading, program), _unreaped(tree, ending), _lost_parent(facts, ending)]
    )


def _ending(facts: Facts, program: Program) -> Ended:
    history, owner = facts.history, facts.tree.nodes[OWNER]
    stop = next((call.at for call in history.all(Called) if call.step), None)
    status, died = owner.status or 0, owner.died or history.end
    is_crash = status in _CRASHES
    if facts.owner_struck <= min(died, stop or died):
        return Ended(int(facts.owner_struck), "struck", f"{owner.fate} under a fault")
    if owner.status is None:
        cut = history.first(Stall) or history.first(Cut)
        return Ended(stop or (cut.at if cut else history.end), "by force", "was killed")
    expected = {program.expect_exit}
    if stop is not None:
        expected |= {0, -program.stop_signal.number, 128 + program.stop_signal.number}
    if status in expected:
        return (
            Ended(died, "by itself", owner.fate)
            if stop is None
            else Ended(stop, "as told", f"{owner.fate} after the stop")
        )
    if facts.harmed <= died and not is_crash:
        text = f"{owner.fate} after a fault"
        return Ended(died, "gave up", text) if stop is None else Ended(stop, "as told", text)
    text = owner.fate if stop is None else f"{owner.fate} after the stop"
    if status >= 0:
        hint = "" if stop is not None else f"; if that is right, pass --expect-exit {status}"
        history.events.append(Doubted(died, "no-hang", f"the program {text}, and not with {program.expect_exit}{hint}"))
    return Ended(stop or died, "by itself" if stop is None else "as told", text, crashed=status < 0)


def _lost_parent(facts: Facts, ending: Ended) -> Doubted | None:
    """A wrapper or a pipeline may keep the end of the pool's real parent to itself."""
    for node in facts.tree.nodes.values():
        is_unprovoked = (
            node.parent
            and node.died is not None
            and node.died < min(facts.harmed, facts.shutdown_forced)
            and not node.ran_task
        )
        has_failed = node.status in _CRASHES or (node.status and node.role == "helper")
        if is_unprovoked and node.children and has_failed and facts.tree.nodes[OWNER].status == 0:
            return Doubted(ending.at, "no-hang", f"{node.title[:60]!r}, which had children, {node.fate}")
    return None


def _guess(history: History, reading: Reading, program: Program) -> Doubted | None:
    limit = history.contract.most_alive(history.plan.workers)
    if program.workers_match and not reading.workers:
        text = f"no process matches --workers-match {shlex.quote(program.workers_match)}"
    elif program.bounded and reading.fewest <= limit < (most := reading.most):
        teams = [f"{peak(team)} of {_title(team)}" for team in sorted(reading.teams, key=peak, reverse=True)]
        seen = listing(teams or sorted(set(map(program_of, reading.candidates))), 4)
        hint = f", such as {shlex.quote(_pattern(reading.workers))}" if reading.teams else ""
        advice = "narrow --workers-match" if program.workers_match else f"name the workers with --workers-match{hint}"
        text = f"up to {most} processes ran side by side ({seen}), and not all need be workers: {advice}"
    else:
        return None
    return Doubted(history.end, "max-workers", text, even_if_broken=True)


def _title(team: list[Node]) -> str:
    return repr(team[0].title[:60])


def _pattern(workers: list[Node]) -> str:
    """The words with which most of their command lines begin."""
    starts = Counter(tuple(takewhile(_PLAIN_WORD.fullmatch, node.title.split()[:3])) for node in workers)
    [(words, count)] = starts.most_common(1)
    return "^" + " ".join(map(re.escape, words if words and count > 1 else workers[0].title.split()[:1]))


def _unreaped(tree: Tree, ending: Ended) -> Doubted | None:
    """Zombies whose parent left before their grace had run out."""
    history = tree.history
    reaped = {event.process: event.at for event in history.all(Reaped)}
    left = [
        node
        for event in history.all(Exited)
        if (node := tree.nodes[event.process]).role == "worker" and node.parent and (leaves := node.parent.died)
        if event.at + _LEAVING_NS < leaves < reaped.get(node.number, history.end + 1)
    ]
    # A parent that reaps now and then may have been about to, when it was ended.
    is_cut_off = ending.how != "by itself" and any(at < ending.at for at in reaped.values())
    if not left or is_cut_off or ending.how == "struck":
        return None
    text = f"dead workers were still not reaped when their parent ended: {listing([node.name for node in left], 3)}"
    return Doubted(history.end, "no-zombies", text)
