"""`Pool`: the public face of the dispatcher."""

from __future__ import annotations

import multiprocessing
import signal
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from functools import partial
from time import monotonic
from types import TracebackType
from typing import Any, Callable, Literal, TypeVar

from forkpool.executor import notebook
from forkpool.executor.demand import Demand
from forkpool.executor.lifetime import Lifetime, is_ctrl_c
from forkpool.executor.map_by_submit import map_by_submit
from forkpool.executor.mapping import Flow, Results, peek, shape, until_failure
from forkpool.kernel.retries import start_thread
from forkpool.options import UNLIMITED, Options, check_callable, check_count, check_seconds, either, usable_processors
from forkpool.scheduling.dispatcher import Dispatcher
from forkpool.scheduling.future import Task
from forkpool.transport import worker

_T = TypeVar("_T")


class Pool(Executor):
    """A pool of `workers` processes (by default, one for each usable processor).

    retries: how many times a task runs again after its worker died, before it fails with `WorkerLost`.
    max_tasks: how many tasks a worker runs before it is replaced. With 1, each task has a fresh process.
    task_timeout: the seconds for which any task may run before it fails with `TaskTimeout`.
    initializer: called with `initargs` in each new worker. Under fork both are inherited, not pickled.
    mp_context: how workers start. By default as `set_start_method` says, and if it has not been called, by fork.
    max_workers, max_tasks_per_child: the names that `ProcessPoolExecutor` has for `workers` and `max_tasks`.
    """

    _standard = False  # most other private names are mangled, so that subclasses are free to use them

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
        if mp_context is None:
            mp_context = multiprocessing.get_context(multiprocessing.get_start_method(allow_none=True) or "fork")
        elif not hasattr(mp_context, "get_start_method"):
            raise TypeError(f"mp_context must come from multiprocessing.get_context(), not be {mp_context!r}")
        options = Options(
            retries=check_count("retries", retries, least=0),
            task_allowance=UNLIMITED if max_tasks is None else check_count("max_tasks", max_tasks),
            task_timeout=None if task_timeout is None else check_seconds("task_timeout", task_timeout),
            initializer=initializer,
            initargs=initargs if isinstance(initargs, list) else tuple(initargs),  # a list may change until the start
            standard=self._standard,
        )
        self._max_workers = size  # the name under which libraries look for an executor's size
        self._mp_context = mp_context
        self.__in_notebook = mp_context.get_start_method() == "fork" and notebook.is_running()
        self._dispatcher = dispatcher = Dispatcher(size, mp_context, options)
        self.__append = dispatcher.backlog.entries.append
        self.__lifetime = Lifetime(dispatcher, self._standard)
        self.__demand = Demand(dispatcher.workers) if dispatcher.workers.on_demand else None
        self.__starting = self._standard  # a task may yet be the cause of a worker's start
        weakref.finalize(self, self.__lifetime.close).atexit = False
        if not self._standard:
            self.__lifetime.start()

    @property
    def workers(self) -> int:
        return self._max_workers

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        """Run `fn(*args, **kwargs)` in a worker."""
        return self.__accept(Task(fn, (args, kwargs)))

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
            task._time_limit = check_seconds("timeout", timeout)
        return self.__accept(task)

    def __accept(self, task: Task[_T]) -> Task[_T]:
        dispatcher = self._dispatcher
        if dispatcher.refusal is not None:
            raise dispatcher.refusal()
        if self.__starting:
            self.__start(task)
        if self.__in_notebook:
            task._function = notebook.in_this_cell(task._function)
        if dispatcher.asleep and task._time_limit is None and dispatcher.lane.send(task):
            return task
        self.__append(task)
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
        _check_mapping(fn, chunksize, buffersize)
        if buffersize is not None or getattr(self.submit, "__func__", None) is not _SUBMIT:
            return map_by_submit(self.submit, fn, iterables, chunksize, buffersize, deadline)
        style, items = shape(iterables, chunksize)
        if (some := peek(items)) is None:  # which must not start the pool
            return map_by_submit(self.submit, fn, (), chunksize, None, None)
        flow = self.__open(fn, style, None)
        flow.feed_all(some)
        return until_failure(flow.blocks(True, deadline), chunksize > 1)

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
        _check_mapping(fn, chunksize, buffersize)
        style, items = shape(iterables, chunksize)
        flow, dispatcher = self.__open(fn, style, buffersize), self._dispatcher
        flow.stream.bounded = buffersize is None
        feed = partial(flow.feed_lazily, iter(items), lambda: dispatcher.refusal and dispatcher.refusal())
        start_thread("forkpool-feeder", feed)
        return Results.over(flow.blocks(ordered, None), chunksize > 1, flow.stream, self)

    def __open(self, fn: Any, style: int, buffersize: int | None) -> Flow:
        stream = self._dispatcher.open_stream(style, notebook.in_this_cell(fn) if self.__in_notebook else fn)
        if self.__starting:
            self.__start(None)
        return Flow(stream, self._max_workers, buffersize)

    def __start(self, task: Task[Any] | None) -> None:
        self.__lifetime.start()
        self.__starting = self.__demand is not None and self.__demand.add(task)

    def stop(self, future: Future[Any]) -> None:
        """Cancel a task, or if it is running, kill its worker so that it fails with `TaskStopped`. Does not wait."""
        if not isinstance(future, Task):
            raise TypeError(f"stop takes a future of this pool, not {future!r}")
        if not future.cancel() and not future.done():
            self._dispatcher.request(partial(self._dispatcher.workers.stop, future))

    def resize(self, workers: int) -> None:
        """Change the number of workers. Those that are too many leave as they finish their tasks."""
        size, dispatcher = check_count("workers", workers), self._dispatcher
        if dispatcher.refusal is not None:
            raise dispatcher.refusal()
        self._max_workers = size
        dispatcher.resize(size)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more work, and end once the accepted tasks have. Ctrl-C while waiting terminates the pool."""
        self.__lifetime.close(cancel=cancel_futures)
        if wait:
            self.__lifetime.join()

    def terminate(self) -> None:
        """Kill the workers now. Running tasks fail with `TaskStopped`, and the others are cancelled."""
        self.__lifetime.terminate(signal.SIGKILL)

    kill_workers = terminate

    def terminate_workers(self) -> None:
        """As `terminate`, after two seconds in which running tasks' SIGTERM handlers and `finally` clauses run."""
        self.__lifetime.terminate(worker.TERMINATE)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> Literal[False]:
        if is_ctrl_c(error):
            self.__lifetime.interrupt()
        else:
            self.shutdown(wait=True)
        return False

    def __reduce__(self) -> Any:
        raise TypeError("a pool cannot be sent to another process")


_SUBMIT = Pool.submit  # if a subclass or a patch has replaced it, `map` must go through the replacement


def _check_mapping(fn: Any, chunksize: int, buffersize: int | None) -> None:
    check_callable("fn", fn)
    check_count("chunksize", chunksize)
    if buffersize is None:
        return
    if not hasattr(buffersize, "__index__"):
        raise TypeError(f"buffersize must be an integer or None, not {buffersize!r}")
    if buffersize < 1:
        raise ValueError(f"buffersize must be None or > 0, not {buffersize}")
