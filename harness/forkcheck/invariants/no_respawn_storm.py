"""Workers that die at start are not forked again without bound."""

from forkcheck.invariants.facts import Facts, moment
from forkcheck.model.history import Ceased, Cut, Returned
from forkcheck.model.plan import Settle
from forkcheck.model.verdict import Breach, Verdict


def check(facts: Facts) -> Verdict:
    history, plan = facts.history, facts.plan
    stillborn = facts.tree.stillborn()
    if (cut := history.first(Cut)) and cut.why == "too many respawns":
        # A program's processes may all have died too young to be known as workers.
        young = (node for node in facts.tree.nodes.values() if node.parent and node.status and not node.ran_task)
        stillborn = max(stillborn, list(young), key=len)
        last = stillborn[-1]
        breach = Breach(
            "respawn storm",
            f"{len(stillborn)} processes died before their first task within {moment(cut.at)}, and the pool forks on.",
            cut.at,
            (f"the last: {last.name}",),
            process=last.number,
        )
        return Verdict.of(breach, {"deaths at start": len(stillborn)})
    # The pool had its chance only if it was watched until it stopped forking.
    watched = any(plan.faults[event.fault].kind == "stillbirth" for event in history.all(Ceased)) or (
        plan.initializer in ("raises", "dies")
        and any(isinstance(plan.steps[event.step], Settle) for event in history.all(Returned))
    )
    return Verdict.of(None, {"spells of dying workers": 1, "deaths at start": len(stillborn)} if watched else {})
