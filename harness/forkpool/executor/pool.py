"""`Pool`: the public face of the dispatcher."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from functools import partial
from time import monotonic
from types import TracebackType
from typing import Any, Callable, Literal, TypeVar

from forkpool.executor.lifetime import Lifetime
from forkpool.executor.mapping import Flow, Results, shape, until_failure
from forkpool.kernel.retries import start_thread
from forkpool.options import UNLIMITED, Options, check_callable, check_count, check_seconds, either, usable_processors
from forkpool.scheduling.dispatcher import Dispatcher
from forkpool.scheduling.future import Task
from forkpool.scheduling.stream import Stream

_T = TypeVar("_T")


class Pool(Executor):
    """A pool of `workers` processes (by default, one for each usable processor).

    retries: how many times a task runs again after its worker died, before it fails with `WorkerLost`.
    max_tasks: how many tasks a worker runs before it is replaced. With 1, each task has a fresh process.
    task_timeout: the seconds for which any task may run before it fails with `TaskTimeout`.
    initializer: called with `initargs` in each new worker. Both are inherited, not pickled.
    mp_context: with a start method other than fork, workers are forked from a fresh interpreter, not from this one.
    max_workers, max_tasks_per_child: the names that `ProcessPoolExecutor` has for `workers` and `max_tasks`.
    """

    def __init__(
        self,
        workers: int | None = None,
        mp_context: Any = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        *,
        retries: int = 0,
        max_tasks: int | None = None,
        task_timeout: float | None = None,
        max_workers: int | None = None,
        max_tasks_per_child: int | None = None,
    ) -> None:
        workers = either("workers", workers, "max_workers", max_workers)
        max_tasks = either("max_tasks", max_tasks, "max_tasks_per_child", max_tasks_per_child)
        size = usable_processors() if workers is None else check_count("workers", workers)
        if initializer is not None:
            check_callable("initializer", initializer)
        if mp_context is not None and not hasattr(mp_context, "get_start_method"):
            raise TypeError(f"mp_context must come from multiprocessing.get_context(), not be {mp_context!r}")
        options = Options(
            retries=check_count("retries", retries, least=0),
            task_allowance=UNLIMITED if max_tasks is None else check_count("max_tasks", max_tasks),
            task_timeout=None if task_timeout is None else check_seconds("task_timeout", task_timeout),
            initializer=initializer,
            initargs=tuple(initargs),
            spawn=mp_context is not None and mp_context.get_start_method() != "fork",
        )
        self._max_workers = size  # the name under which libraries look for an executor's size
        self._dispatcher = dispatcher = Dispatcher(size, options)
        self._append = dispatcher.backlog.entries.append
        self._lifetime = Lifetime(dispatcher)
        weakref.finalize(self, dispatcher.close).atexit = False

    @property
    def workers(self) -> int:
        return self._max_workers

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        """Run `fn(*args, **kwargs)` in a worker."""
        return self._accept(Task(fn, (args, kwargs)))

    def schedule(
        self,
        fn: Callable[..., _T],
        args: Iterable[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
    ) -> Future[_T]:
        """As `submit`, with the seconds for which this task may run before it fails with `TaskTimeout`."""
        task: Task[_T] = Task(fn, (tuple(args), dict(kwargs or {})))
        if timeout is not None:
            task.time_limit = check_seconds("timeout", timeout)
        return self._accept(task)

    def _accept(self, task: Task[_T]) -> Task[_T]:
        dispatcher = self._dispatcher
        if dispatcher.refusal is not None:
            raise dispatcher.refusal()
        if dispatcher.asleep and task.time_limit is None and dispatcher.lane.send(task):
            return task
        self._append(task)
        if dispatcher.asleep:
            dispatcher.wake()
        # If another thread shut the pool down meanwhile, the dispatcher has either seen the task or never will.
        if dispatcher.refusal is not None and task.cancel():
            raise dispatcher.refusal()
        return task

    def map(
        self,
        fn: Callable[..., _T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[_T]:
        """As `Executor.map`: all the input is submitted now, unless `buffersize` is given.

        Tasks are batched without `chunksize`. An explicit chunk is one task, which fails or is retried as a whole.
        """
        deadline = None if timeout is None else monotonic() + timeout
        _, flow = self._open(fn, iterables, chunksize, buffersize, lazy=buffersize is not None)
        return until_failure(flow.blocks(True, deadline), chunksize > 1, self)

    def imap(
        self,
        fn: Callable[..., _T],
        *iterables: Iterable[Any],
        ordered: bool = True,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Results[_T]:
        """A lazy `map`, for input of any length, which is read on a thread of its own.

        At most `buffersize` tasks are read but not yet consumed. By default that bound follows their size.
        """
        stream, flow = self._open(fn, iterables, chunksize, buffersize, lazy=True)
        return Results.over(flow.blocks(ordered, None), chunksize > 1, stream, self)

    def _open(
        self, fn: Any, iterables: tuple[Iterable[Any], ...], chunksize: int, buffersize: int | None, lazy: bool
    ) -> tuple[Stream, Flow]:
        check_callable("fn", fn)
        style, items = shape(iterables, check_count("chunksize", chunksize))
        dispatcher = self._dispatcher
        stream = dispatcher.open_stream(style, fn)
        flow = Flow(stream, self.workers, None if buffersize is None else check_count("buffersize", buffersize))
        if lazy:
            feed = partial(flow.feed_lazily, iter(items), lambda: dispatcher.refusal and dispatcher.refusal())
            start_thread("forkpool-feeder", feed)
        else:
            flow.feed_all(items)
        return stream, flow

    def stop(self, future: Future[Any]) -> None:
        """Cancel a task, or if it is running, kill its worker so that it fails with `TaskStopped`. Does not wait."""
        if not isinstance(future, Task):
            raise TypeError(f"stop takes a future of this pool, not {future!r}")
        if not future.cancel() and not future.done():
            self._dispatcher.request(partial(self._dispatcher.stop, future))

    def resize(self, workers: int) -> None:
        """Change the number of workers. Those that are too many leave as they finish their tasks."""
        size, dispatcher = check_count("workers", workers), self._dispatcher
        if dispatcher.refusal is not None:
            raise dispatcher.refusal()
        self._max_workers = size
        dispatcher.request(partial(dispatcher.resize, size))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more work, and end once the accepted tasks have. Ctrl-C while waiting terminates the pool."""
        self._dispatcher.close(cancel=cancel_futures)
        if wait:
            self._lifetime.join()

    def terminate(self) -> None:
        """Kill the workers now. Running tasks fail with `TaskStopped`, and the others are cancelled."""
        self._dispatcher.close(terminate=True)
        self._lifetime.join()

    terminate_workers = kill_workers = terminate

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> Literal[False]:
        if isinstance(error, KeyboardInterrupt):
            self._lifetime.interrupt()
        else:
            self.shutdown()
        return False

    def __reduce__(self) -> Any:
        raise TypeError("a pool cannot be sent to another process")
