"""The supervisor's main loop. It ends, and its processes with it, as soon as its standard input closes."""

import gc
import select
import signal
import sys
from contextlib import ExitStack, suppress
from types import FrameType

from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.supervisor.protocol import Order, Reply, Target
from forkcheck.supervisor.run import Run
from forkcheck.supervisor.template import Template
from forkcheck.supervisor.tracer import Tracer


def _reply(reply: Reply) -> None:
    sys.stdout.buffer.write(codec.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def _leave(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def _serve(exits: ExitStack) -> None:
    orders = sys.stdin.buffer
    hang_up = select.poll()
    hang_up.register(orders, 0)

    def still_wanted() -> None:
        if hang_up.poll(0):
            raise SystemExit

    if not (first_line := orders.readline()):
        return
    tracer = Tracer()
    template = Template(tracer, codec.decode(first_line, Target), exits, still_wanted)
    _reply(Reply(subject=template.subject))
    gc.freeze()
    for line in orders:
        order = codec.decode(line, Order)
        history = Run(tracer, template, order).perform(still_wanted)
        result = judge(history)
        if order.keep or result.breaches:
            result.history = codec.encode(history)
        _reply(Reply(result=result))


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _leave)
    with suppress(BrokenPipeError), ExitStack() as exits:
        try:
            _serve(exits)
        except UsageError as error:
            _reply(Reply(usage_error=str(error)))
        except HarnessError as error:
            _reply(Reply(harness_error=str(error)))
