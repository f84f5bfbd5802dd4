"""The signature of a failure, as a pure function of its history."""

from collections.abc import Sequence

from forkcheck.invariants.evidence import tracebacks
from forkcheck.invariants.no_hang import END, RESULTS, stage_of
from forkcheck.model import features
from forkcheck.model.faults import Fail, Fault
from forkcheck.model.frames import Frame, own_frames, place_of
from forkcheck.model.history import OWNER, Called, Fired, History, Stall
from forkcheck.model.plan import Plan
from forkcheck.model.signature import NO_WORKER, Signature, Trigger, needs_of, parts_of
from forkcheck.model.tree import Tree
from forkcheck.model.verdict import Breach, Invariant


def signature_of(history: History, invariant: Invariant, breach: Breach) -> Signature:
    """`breach` is what the invariant makes of the history."""
    plan = history.plan
    causes = features.causes(plan) - features.AIDS | features.of(plan) & {"large-payload"}
    causes |= {"worker-death" for fault in plan.faults if fault.lethal and fault.target == "group"}
    fired = [(plan.faults[event.fault], event.frames) for event in history.all(Fired)]
    # Without Python's frames, the kind of call or the phase has to stand for the place.
    errors = [
        (_place(frames) or f"the {fault.site}'s {fault.point.syscall}") + (": Ctrl-C" if fault.signals else "")
        for fault, frames in fired
        if fault.point and (isinstance(fault.action, Fail) or "interrupt" in features.of_fault(fault))
    ]
    fatal = (each for each in tracebacks(history) if each.who.startswith("thread"))
    errors += [f"{_place(each.frames)}: {each.error.partition(':')[0].rpartition('.')[2]}" for each in fatal]
    kills = [_kill_place(fault, frames) for fault, frames in fired if fault.point and fault.lethal]
    stall = history.first(Stall) if invariant == "no-hang" else None
    site, place = breach.site, next(iter(kills), "")
    if errors:
        site, place = "", errors[0]
    elif stall and stall.proven and any(stack.frames for stack in stall.stacks):
        site, place = _owners_site(stall, site), _workers_place(history, stall)
    elif stall:
        place = _stuck_call(history, stall) or place
    workers = plan.workers if breach.size else 1
    return Signature(invariant, breach.kind, site, needs_of(causes), place, bool(errors), breach.size, workers)


def _kill_place(fault: Fault, frames: Sequence[Frame]) -> str:
    """A killed owner does nothing more wherever it was, so its places are one."""
    is_owners = fault.site == fault.victim == "owner"
    return "owner" if is_owners else f"{fault.site}: {_place(frames) or fault.phase}"


def _owners_site(stall: Stall, site: str) -> str:
    """Whether a thread has filled the pipe that nobody reads is only a matter of the load."""
    writers = {place_of(stack.frames): _place(stack.frames) for stack in stall.stacks if stack.syscall == "write"}
    parts = {writers.get(each) or each for each in parts_of(site)}
    return "; ".join(sorted(parts, key=lambda each: (" in " not in each, each)))


def _workers_place(history: History, stall: Stall) -> str:
    """Where they are stuck says more of a hang than where a kill landed."""
    workers = {node.number for node in Tree.of(history).with_role("worker")}
    places = {_place(stack.frames) for stack in stall.stacks if stack.process in workers and not stack.thread}
    return "; ".join(sorted(places - {""})) or NO_WORKER


def _stuck_call(history: History, stall: Stall) -> str:
    """Threads that poll are caught anywhere. But a call that waits for neither results nor the end is stuck itself."""
    calls = history.all(Called)
    if stage_of(stall, history.plan.steps[calls[-1].step if calls else 0]) in (RESULTS, END):
        return ""
    return next((_place(stack.frames) for stack in stall.stacks if stack.process == OWNER and not stack.thread), "")


def _place(frames: Sequence[Frame]) -> str:
    """The standard library's pools are built of its other modules, so there the outermost module is the pool's."""
    own = own_frames(frames)
    if not own or not own[0].is_standard:
        return own[0].place if own else ""
    by_file = {frame.file: frame for frame in own}
    return next(by_file[frame.file].place for frame in reversed(frames) if frame.file in by_file)


def trigger_of(plan: Plan) -> Trigger:
    if any(isinstance(fault.action, Fail) for fault in plan.faults):
        return "a failed system call"
    if any(fault.point for fault in plan.faults):
        return "a narrow window"
    is_harmed = plan.faults or plan.operations or "worker-death" in features.harms(plan)
    return "an ordinary kill or signal" if is_harmed else "no fault"
