"""The pool that tutorials teach, and its relatives.

Fork a producer. Then loop: fork a consumer, count it, and when the count reaches the size, `wait()` and take one off.
"""

from __future__ import annotations

import os
import select
import threading
from contextlib import suppress

import jobs
from prefork import Prefork

_MOST_FORKS_BEYOND_SIZE = 8


class CountsTheProducer(Prefork):
    """`wait()` takes the producer's exit for a consumer's, and from then on there is one consumer too many."""

    def oversee(self) -> None:
        with self.fork_lock, suppress(OSError):
            jobs.fork(self.produce)
        super().oversee()

    def produce(self) -> None:
        """Its work is done once there is something in the queue."""
        self.follow_owner()
        select.select([self.exit], [], [], 0.005)


class LeavesItsChildren(Prefork):
    """When the parent is ended, its consumers live on."""

    def follow_owner(self) -> None:
        pass


class NeverWaits(Prefork):
    """Forks on without a `wait()`. Only so that it is safe to run, it does wait once it is well over its size."""

    def throttle(self) -> None:
        if self.running == self.size + _MOST_FORKS_BEYOND_SIZE:
            self.wait_for_one()


class WaitsAfterEachFork(Prefork):
    """Has one consumer at a time."""

    def throttle(self) -> None:
        self.wait_for_one()


class SwapsTheBranches(Prefork):
    """Each parent consumes and exits while its child goes on forking, which makes a chain of orphans."""

    def fork_consumer(self) -> None:
        with self.fork_lock:
            child = os.fork()
        if child:
            self.consume()
            os._exit(0)

    def throttle(self) -> None:
        """A child has no children to wait for. Only so that it is safe to run, the chain has an end."""
        if self.running == self.size + _MOST_FORKS_BEYOND_SIZE:
            threading.Event().wait()

    def follow_owner(self) -> None:
        pass
