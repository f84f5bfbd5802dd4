"""Small plans in which each call of a pool may overtake a thread that is paused at work."""

from forkcheck.config import Campaign
from forkcheck.model.plan import Cancel, Collect, Exit, Meet, Open, Plan, Resize, Settle, Shutdown, Step, Submit
from forkcheck.search.workloads import workloads

_ROUNDS = 6


def with_races(campaign: Campaign) -> list[Plan]:
    """The usual workloads and these, in turn."""
    usual = [plan for plan in workloads(campaign) if plan.lives == 1]
    workers, options = usual[0].workers, campaign.first_options

    def race(*steps: Step) -> Plan:
        plan = Plan(workers, (Open(), *steps, Exit()), options=options, quick_exit=Shutdown() in steps)
        return campaign.hastened(plan) if campaign.scenario.vary_options else plan

    def rounds(*rivals: Step, count: int = _ROUNDS) -> Plan:
        """A further task in each round gives the pool something to lose."""
        return race(*(Submit(), Settle(), *rivals, Submit(), Collect(), Settle()) * count, Meet(), Shutdown())

    def ending(*rivals: Step) -> Plan:
        return race(Submit(), Settle(), Submit(), *rivals)

    races = [
        rounds(Cancel()),
        rounds(Cancel(running=True)),
        ending(Cancel(), Shutdown(), Collect()),
        race(Submit(), Collect(), Submit(by="background"), Shutdown(), Collect()),
        rounds(),
        ending(Shutdown(), Collect()),
        *(ending(Shutdown(mode), Collect()) for mode in ("nowait", "cancel", "kill")),
        ending(),
        rounds(Resize(max(workers - 1, 1)), count=1),
    ]
    offered = [
        plan for plan in races if {use for step in plan.steps for use in step.features} <= {"return", *campaign.uses}
    ]
    return [
        plan
        for turn in range(len(usual) + len(offered))
        for plan in (*usual[turn : turn + 1], *offered[turn : turn + 1])
    ]
