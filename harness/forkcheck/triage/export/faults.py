"""The faults of a script. One that is aimed at a system call becomes a hook at the Python line that makes the call.

One at a place has the same hook as in a run.
"""

import linecache
from collections import defaultdict

from forkcheck.model.faults import HARMLESS, INT, Anchor, Fail, Fault, Hold, Place, Signal, Stillbirth, Storm
from forkcheck.model.frames import Frame
from forkcheck.model.history import Fired
from forkcheck.triage.export.source import Evidence, Lines, Unexportable, block, call, sleep, when

_MICROSECONDS_INTO_CALL = 100
SETTLE_MS = 300


class Faults:
    """`turn` is the time, from its anchor on, at which the hooked line takes the aimed faults."""

    def __init__(self, evidence: Evidence, turn: int, *, may_restart: bool) -> None:
        self.functions: list[Lines] = []
        self.hook: Lines = []
        """To install it in a process."""
        self._plan = evidence.plan
        self._may_restart = may_restart
        self._anchored: defaultdict[Anchor, Lines] = defaultdict(list)
        landed = {event.fault: event.frames for event in reversed(evidence.history.all(Fired))}
        aimed: list[Fault] = []
        placed: defaultdict[object, list[tuple[Fault, Place, Frame]]] = defaultdict(list)
        for index, fault in enumerate(evidence.plan.faults):
            if index not in landed:
                continue
            if fault.place:
                placed[fault.anchor, fault.point].append((fault, fault.place, landed[index][0]))
            elif fault.point and (frame := _line_of(fault, landed[index])):
                aimed.append(fault)
                hooked = frame
            else:
                self._add(fault, f"fault_{index + 1}")
        if aimed:
            self._add_hook(aimed, hooked, turn)
        if placed:
            hooks = [line for number, alike in enumerate(placed.values(), 1) for line in self._add_place(number, alike)]
            self.hook += ["at_places(", *(f"    {line}" for line in hooks), ")"]

    def at_call(self, event: str, step: int) -> Lines:
        return [line for at, lines in self._anchored.items() if (at.event, at.step) == (event, step) for line in lines]

    def at_task(self, event: str, step: int) -> Lines:
        lines = []
        for at, actions in self._anchored.items():
            if (at.event, at.step) == (event, step):
                number = self._plan.first_tasks[step] + at.index
                once = f'count("{event} {number}") == 1' if self._may_restart else ""
                lines += when([f"number == {number}" if self._plan.task_count > 1 else "", once], actions)
        return lines

    def _add(self, fault: Fault, name: str) -> None:
        lines = _action(fault)
        if fault.delay_ms or isinstance(fault.action, Storm):
            self.functions.append(block(f"def {name}()", [*sleep(fault.delay_ms), *lines]))
            lines = [f"threading.Thread(target={name}, daemon=True).start()"]
        self._anchored[fault.anchor] += lines

    def _add_hook(self, aimed: list[Fault], frame: Frame, turn: int) -> None:
        first, point = aimed[0], aimed[0].point
        assert point
        if any((fault.anchor, fault.point) != (first.anchor, point) for fault in aimed):
            raise Unexportable("it needs faults at two lines, and a script hooks one")
        self._add_function("fault", aimed, turn)
        source = linecache.getline(frame.file, frame.line).strip()
        hook = call(
            "hook", *map(repr, (frame.path, frame.function, source)), "fault", after=point.side == "after" or None
        )
        self.hook = [f"# {frame.where}", hook]

    def _add_place(self, number: int, alike: list[tuple[Fault, Place, Frame]]) -> Lines:
        """Returns its argument for `at_places`."""
        first, place, frame = alike[0]
        assert first.point and first.point.actor
        thread = f"threading.get_native_id() {'!=' if first.point.actor.thread else '=='} os.getpid()"
        self._add_function(name := f"at_place_{number}", [fault for fault, _, _ in alike], first.point.nth, thread)
        return [
            f"# {frame.where}",
            f"({(place.module, place.function, place.line, place.repeat, place.event)!r}, {name}),",
        ]

    def _add_function(self, name: str, faults: list[Fault], turn: int, *more_conditions: str) -> None:
        first = faults[0]
        conditions = [f"os.getpid() {'==' if first.site == 'owner' else '!='} owner()", *more_conditions]
        if first.anchor.event != "birth" and first.anchor != Anchor("call"):
            self._anchored[first.anchor].append(f'count("{name} armed")')
            conditions.append(f'note("{name} armed").exists()')
        # A kill does not wait for the hold that it shares its point with.
        actions = [
            line for fault in sorted(faults, key=lambda each: isinstance(each.action, Hold)) for line in _action(fault)
        ]
        self.functions.append(block(f"def {name}()", when([*conditions, f'count("{name}") == {turn}'], actions)))


def _line_of(fault: Fault, frames: list[Frame]) -> Frame | None:
    """None if the fault landed in a task or a step of ours, for which its anchor will do."""
    frame = next((frame for frame in frames if linecache.getline(frame.file, frame.line)), None)
    if frame and not frame.path.startswith("forkcheck/"):
        return frame
    if not frame or fault.anchor.event == "birth" or isinstance(fault.action, Fail):
        raise Unexportable("its fault lands outside the pool's Python code, where a script can set no hook")
    return None


def _victims(fault: Fault) -> str:
    if fault.target in ("here", "owner"):
        return "[os.getpid()]" if fault.target == "here" else "[owner()]"
    return (
        "[-owner()]" if fault.target == "group" else f"workers(owner())[{fault.slot or ''}:{fault.slot + fault.count}]"
    )


def _action(fault: Fault) -> Lines:
    point = fault.point
    match fault.action:
        # A kill just before a later write cuts a message short too, and with no race.
        case Signal(signal=name) if point and point.side == "during" and (name in HARMLESS or point.nth == 1):
            handler = "lambda *_: None" if name in HARMLESS else "signal.SIG_DFL"
            return [
                f"signal.signal(signal.SIGALRM, {handler})  # It stands in for {name}, part-way through the call.",
                f"signal.setitimer(signal.ITIMER_REAL, {_MICROSECONDS_INTO_CALL}e-6)",
            ]
        case Signal(signal=name) if name == INT and fault.place and fault.target == "here":
            return ["return True  # Ctrl-C"]
        case Signal(signal=name) if fault.target == "here":
            return [f"signal.raise_signal(signal.{name})"]
        case Signal(signal=name):
            return [f"send({_victims(fault)}, signal.{name})"]
        case Hold(duration_ms=duration_ms, until=until):
            return sleep(duration_ms + SETTLE_MS * (until == "next call"))
        case Fail() if point and point.syscall == "thread":
            return ['raise RuntimeError("can\'t start new thread")']
        case Fail(error=error):
            return [f"raise OSError(errno.{error}, os.strerror(errno.{error}))"]
        case Stillbirth():
            kill = "time.monotonic() < end and signal.raise_signal(signal.SIGKILL)"
            return [
                "end = time.monotonic() + 3",
                f'os.register_at_fork(after_in_child=lambda: count("births") and {kill})',
                "send(workers(owner()), signal.SIGKILL)",
            ]
        case Storm(signals=names, rate=rate, duration_ms=duration_ms) if "SIGSTOP" not in names:
            signals = ", ".join(f"signal.{name}" for name in names)
            return [call("storm", _victims(fault), f"[{signals}]", rate, duration_ms / 1000)]
    raise Unexportable(f"a script cannot do this {fault.kind} to its own processes")
