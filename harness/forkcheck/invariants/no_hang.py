"""Every call returns, and the owner's interpreter exits."""

import math

from forkcheck.invariants.evidence import thread_lines
from forkcheck.invariants.facts import Facts
from forkcheck.model.frames import place_of
from forkcheck.model.history import OWNER, Called, Ended, Returned, Stall
from forkcheck.model.operations import EXIT, WORDS
from forkcheck.model.plan import Collect, Exit, Flow, Meet, Open, SecondPool, Settle, Shutdown, Step, Submit
from forkcheck.model.verdict import Breach, Verdict

RESULTS, END = "results", "the end"


def check(facts: Facts) -> Verdict:
    if facts.ending:
        return _check_ending(facts, facts.ending)
    calls, returns = facts.history.all(Called), facts.history.all(Returned)
    owner = facts.tree.nodes.get(OWNER)
    unreturned = calls[len(returns)] if len(calls) > len(returns) else None
    raised = next((event for event in returns if event.error and event.step and event.at < facts.harmed), None)
    breach = None
    if facts.stall:
        breach = _hang(facts, facts.stall, facts.plan.steps[calls[-1].step] if calls else Open())
    elif ended := next(
        (spell for spell in facts.spells if spell.operation == EXIT and spell.start < facts.harmed), None
    ):
        breach = Breach("owner dies", "The master ends, though nothing has harmed the service.", ended.start)
    elif raised:
        call = _call_name(facts, facts.plan.steps[raised.step])
        breach = Breach("call raises", f"With no fault before it, {call} raises {raised.error}.", raised.at)
    elif owner and owner.died and owner.status is not None and unreturned and facts.owner_struck == math.inf:
        step = facts.plan.steps[unreturned.step]
        if not isinstance(step, Exit) or owner.status < 0:
            text = f"The owner {owner.fate} during {_call_name(facts, step)}, though no fault was aimed at it."
            breach = Breach("owner dies", text, owner.died)
    return Verdict.of(breach, {"calls": len(calls)})


def _check_ending(facts: Facts, ending: Ended) -> Verdict:
    """For an owner that makes no calls of ours."""
    breach = None
    if stall := facts.stall:
        why = "every thread waits with no timeout" if stall.proven else f"it has had {stall.seconds:.1f} s"
        lines = (*filter(None, [stall.detail]), *thread_lines(facts, stall.stacks))
        breach = Breach("hang", f"The program {stall.lapse}: {why}.", stall.at, lines, stall.lapse)
    elif ending.crashed:
        died = facts.tree.nodes[OWNER].died or ending.at
        breach = Breach("owner dies", f"The program {ending.text}, though no fault was aimed at it.", died)
    return Verdict.of(breach, {"program exits" if ending.how == "by itself" else "stops": 1})


def unanswered(facts: Facts) -> list[int]:
    """The accepted tasks without an outcome."""
    answered = set(facts.history.outcomes.task.items)
    return [task for task in facts.history.produced.task.items if task not in answered]


def _call_name(facts: Facts, step: Step) -> str:
    match step:
        case Collect(how="wait" | "as-completed"):
            return f"{step.how.replace('-', '_')}()"
        case Collect() | Meet() | Flow() if waiting := unanswered(facts):
            return f"result() of task {waiting[0]}"
        case Submit():
            return f"{step.via.replace('-', '_')}()"
        case Meet():
            return "submit()"
        case Open():
            return "the pool's start"
        case Shutdown():
            return "shutdown()" if step.mode != "kill" else "the forced shutdown"
        case SecondPool():
            return "the use of the second pool"
        case Exit():
            return "the interpreter's exit"
    return f"{type(step).__name__.lower()}()"


def _hang(facts: Facts, stall: Stall, step: Step) -> Breach:
    call = _call_name(facts, step)
    if facts.spells and (spell := facts.spells[-1]).end == math.inf and spell.operation != EXIT:
        text = f"{WORDS[spell.operation].capitalize()} does not end: nothing has happened for {stall.seconds:.1f} s."
        lines, site = thread_lines(facts, stall.stacks), f"waiting for {WORDS[spell.operation]}"
        return Breach("hang", text, stall.at, lines, site, by_waiting=not stall.proven)
    if stall.proven:
        text = f"{call} never returns: every thread waits with no timeout."
    else:
        text = f"{call} does not return: nothing has happened for {stall.seconds:.1f} s."
    return Breach(
        "hang",
        text[0].upper() + text[1:] if text.startswith("the ") else text,
        stall.at,
        thread_lines(facts, stall.stacks),
        site=_site(facts, stall, step),
        by_waiting=not stall.proven,
    )


def asks_for_results(step: Step) -> bool:
    return isinstance(step, Collect | Meet | Flow) or (isinstance(step, Submit) and step.via != "submit")


def stage_of(stall: Stall, step: Step) -> str:
    """The kind of call. Which call of its kind a hang shows in is up to the plan."""
    main = (frame for stack in stall.stacks if stack.process == OWNER and not stack.thread for frame in stack.frames)
    # A step that waits for results may be stuck in submitting its tasks.
    if next((frame.function for frame in main if frame.path.startswith("forkcheck/")), "") == "submit":
        return "submit()"
    if isinstance(step, Shutdown | Exit):
        return END
    if asks_for_results(step) or isinstance(step, Settle):
        return RESULTS
    return "the start" if isinstance(step, Open) else f"{type(step).__name__.lower()}()"


def _site(facts: Facts, stall: Stall, step: Step) -> str:
    """What tells one hang from another: where the pool's own threads are stuck, and whether a task died running."""
    owners, stage = [stack for stack in stall.stacks if stack.process == OWNER], stage_of(stall, step)
    # For results and for the end, the main thread waits wherever the plan has got to.
    background = [stack for stack in owners if stack.thread]
    telling = background if stage == RESULTS or (stage == END and background) else owners
    # Threads that poll are caught at any place, so only the kind of call is left to go by.
    places = sorted({place_of(stack.frames) for stack in telling}) if stall.proven else [f"waiting for {stage}"]
    done, nodes = set(facts.history.done.task.items), facts.tree.nodes
    if any(task not in done and process in nodes and nodes[process].died for task, process, _ in facts.history.started):
        places.append("a task was cut short")
    elif not stall.proven and any(
        fault.lethal and fault.phase in ("receiving", "replying") for fault in facts.plan.faults
    ):
        places.append("a message was cut short")
    return "; ".join(places)
