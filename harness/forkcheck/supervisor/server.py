"""The supervisor's main loop. It ends, and its processes with it, as soon as its standard input closes."""

import gc
import resource
import select
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FrameType

from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.model.verdict import Result
from forkcheck.supervisor import host_limits
from forkcheck.supervisor.guard import go_on_under_guard
from forkcheck.supervisor.protocol import Order, Reply, TargetSpec
from forkcheck.supervisor.run import Run
from forkcheck.supervisor.sampler import Sampler
from forkcheck.supervisor.target import Target
from forkcheck.supervisor.tracer import Tracer
from forkcheck.supervisor.tracking import Tracker

OpenTarget = Callable[[Tracker, TargetSpec, Callable[[], None]], Target]


def _reply(reply: Reply) -> None:
    sys.stdout.buffer.write(codec.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def _leave(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def _serve(exits: ExitStack, open_target: OpenTarget) -> None:
    orders = sys.stdin.buffer
    hang_up = select.poll()
    hang_up.register(orders, 0)

    def still_wanted() -> None:
        if hang_up.poll(0):
            raise SystemExit

    def hand_over(paused: Result) -> None:
        _reply(Reply(result=paused))
        hang_up.poll()

    if not (first_line := orders.readline()):
        return
    spec = codec.decode(first_line, TargetSpec)
    exits.callback(shutil.rmtree, spec.scratch, ignore_errors=True)
    # A pool of many workers needs more descriptors than a mean soft limit allows.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (can_trace := Tracer.is_possible()):
        go_on_under_guard()
    tracker = Tracer() if can_trace else Sampler()
    exits.callback(tracker.kill_all)
    target = open_target(tracker, spec, still_wanted)
    target.subject.sampled = not tracker.exact
    _reply(Reply(subject=target.subject))
    # The collector was off for the imports, which leave little garbage.
    gc.freeze()
    gc.enable()
    for line in orders:
        order = codec.decode(line, Order)
        if target.coverage:
            target.coverage.begin(may_slow=order.covers == "yes")
        history = Run(tracker, target, order).perform(hand_over)
        result = judge(history)
        host_limits.excuse(result, history)
        result.hasty = order.hasty
        if target.coverage and order.covers != "no":
            target.coverage.add_to(result, history)
        if order.keep or result.breaches:
            result.history = codec.encode(history)
        _reply(Reply(result=result))


def main(open_target: OpenTarget) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _leave)
    with suppress(BrokenPipeError), ExitStack() as exits:
        try:
            with host_limits.named_limits():
                _serve(exits, open_target)
        except UsageError as error:
            _reply(Reply(usage_error=str(error)))
        except HarnessError as error:
            _reply(Reply(harness_error=str(error)))
