"""The express lane: a lone task goes from its caller to an idle worker and back while the dispatcher sleeps.

Waking a thread costs more than all else in a round trip, and this saves two wake-ups of four. Before it sleeps, the
dispatcher lends out one idle worker. Whenever it wakes, it first takes the loan back, with any task that is on it,
and from there treats that task as any other. So only the case where nothing goes wrong is handled here.

A caller may be the main thread, where a signal handler can raise, or call the pool and block, between any two
bytecodes. So a caller changes shared state only in transactions: rows of C calls with no bytecode between them, of
which the first takes the lane's one token or raises KeyError, and the last puts a token back. For the same reason
only plain data travels here, which no code of the user's is needed to pickle.
"""

from __future__ import annotations

import time
from concurrent.futures._base import FINISHED, RUNNING
from functools import partial
from typing import Any, Callable

from forkpool.scheduling.future import WATCH_SECONDS, Task
from forkpool.transport import styles
from forkpool.transport.owner_end import OwnerEnd
from forkpool.transport.pickling import Codec
from forkpool.transport.plain import NotPlain, dump_plain, load_plain

_call = partial.__call__


def _transact(*steps: partial[Any]) -> list[Any] | None:
    """The results of the steps, or None if the token was not there."""
    try:
        return list(map(_call, steps))
    except KeyError as error:
        if error.args != steps[0].args:  # it came from a signal handler
            raise
        return None


class Lane:
    def __init__(self, codec: Codec, wake: Callable[[], None]) -> None:
        self.channel: OwnerEnd | None = None  # of the worker that is lent
        self.used = False
        self._codec = codec
        self._wake = wake
        self._token: dict[object, None] = {}  # during a loan, one key: the channel while it is free, else its task
        self._take, self._give = self._token.pop, self._token.setdefault

    # For the dispatcher.

    def lend(self, channel: OwnerEnd) -> None:
        self.used = False
        self.channel = channel
        self._give(channel)

    def take_back(self) -> Task[Any] | None:
        """End the loan, and return the task that is on the lane."""
        while True:
            try:
                token, _ = self._token.popitem()
                break
            except KeyError:  # a transaction is waiting for its future's lock
                time.sleep(0.0001)
        assert self.channel is not None
        self.channel.release_watcher()
        self.channel = None
        return token if isinstance(token, Task) else None

    def abandon(self) -> None:
        self._token.clear()
        self.channel = None

    # For callers.

    def send(self, task: Task[Any]) -> bool:
        """Start the task now, if the lane is free and the task is fit for it."""
        channel = self.channel
        if channel is None or channel not in self._token or (name := self._codec.name(task._function)) is None:
            return False
        try:
            steps = channel.express_steps(styles.plain_head(styles.CALL, name), dump_plain(task._arguments))
        except NotPlain:
            return False
        if steps is None:
            return False
        self.used = True
        return bool(
            _transact(
                partial(self._take, channel),
                partial(vars(task).update, _state=RUNNING, _watch=self._watch),
                *steps,
                partial(self._give, task),
            )
        )

    def _watch(self, task: Task[Any]) -> None:
        """Wait a little for the task's worker, and settle the task if that is simple."""
        channel = self.channel
        if channel is None or task._waiters or task._done_callbacks:  # a task is on the lane for one loan only
            return
        settled = False
        try:
            if not _transact(partial(self._take, task), channel.watch_step, partial(self._give, task)):
                return
            answer = channel.await_answer(WATCH_SECONDS)
            if answer is not None and task in self._token:  # so nobody has reused the memory that it was copied from
                settled = self._settle(channel, task, load_plain(answer))
        except NotPlain:
            pass
        finally:
            if not settled and task in self._token:  # the worker may have told nobody but us
                self._wake()

    def _settle(self, channel: OwnerEnd, task: Task[Any], result: Any) -> bool:
        outcome = _transact(
            partial(self._take, task),
            partial(task._condition.acquire),
            partial(vars(task).update, _result=result, _state=FINISHED, _function=None, _arguments=None, _watch=None),
            partial(task._waiters.copy),
            partial(task._condition.release),
            partial(self._give, channel),
        )
        if outcome is None:
            return False
        for waiter in outcome[3]:  # of other threads, who came while we watched
            waiter.add_result(task)
        if task._done_callbacks:
            task.call_back(Exception)
        return True
