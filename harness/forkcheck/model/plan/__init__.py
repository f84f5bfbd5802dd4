"""A plan: one concrete run, as the owner's calls in order and the faults anchored to them."""

from forkcheck.model.plan.calls import *  # noqa: F403
from forkcheck.model.plan.plan import *  # noqa: F403
from forkcheck.model.plan.tasks import *  # noqa: F403
