"""Each pool behind the same few methods, used in the fastest way that its documentation offers. All of them fork."""

from __future__ import annotations

import importlib
import multiprocessing
from collections.abc import Callable, Iterable
from typing import Any

Function = Callable[[Any], Any]


class Unsupported(Exception):
    """This pool cannot do this row."""


class Contestant:
    """The defaults suit an `Executor`."""

    module: str
    survives_death = False
    pool: Any

    def __init__(self) -> None:
        self.library = importlib.import_module(self.module)

    def start(self, workers: int, max_tasks: int | None = None) -> None:
        raise NotImplementedError

    def submit(self, function: Function, argument: Any) -> Callable[[], Any]:
        """Returns the call that waits for the result."""
        return self.pool.submit(function, argument).result

    def imap(self, function: Function, items: Iterable[Any]) -> Iterable[Any]:
        """Item by item."""
        return self.pool.map(function, items)

    def map(self, function: Function, items: list[Any], chunksize: int | None = None) -> list[Any]:
        """With no `chunksize`, whatever the pool does by default."""
        return list(self.pool.map(function, items, chunksize=chunksize or 1))

    def stop(self) -> None:
        self.pool.shutdown()


class Forkpool(Contestant):
    module = "forkpool"
    survives_death = True

    def start(self, workers: int, max_tasks: int | None = None) -> None:
        self.pool = self.library.Pool(workers, max_tasks=max_tasks)

    def imap(self, function: Function, items: Iterable[Any]) -> Iterable[Any]:
        return self.pool.imap(function, items)


class Futures(Contestant):
    module = "concurrent.futures.process"

    def start(self, workers: int, max_tasks: int | None = None) -> None:
        if max_tasks:
            raise Unsupported("it recycles only workers that were not forked")
        self.pool = self.library.ProcessPoolExecutor(workers, multiprocessing.get_context("fork"))


class Loky(Contestant):
    module = "loky"

    def start(self, workers: int, max_tasks: int | None = None) -> None:
        if max_tasks:
            raise Unsupported("it does not recycle")
        self.pool = self.library.ProcessPoolExecutor(workers, context=multiprocessing.get_context("fork"))


class Multiprocessing(Contestant):
    module = "multiprocessing.pool"
    survives_death = True  # the pool does, though the task never gets an outcome

    def start(self, workers: int, max_tasks: int | None = None) -> None:
        self.pool = multiprocessing.get_context("fork").Pool(workers, maxtasksperchild=max_tasks)

    def submit(self, function: Function, argument: Any) -> Callable[[], Any]:
        return self.pool.apply_async(function, (argument,)).get

    def imap(self, function: Function, items: Iterable[Any]) -> Iterable[Any]:
        return self.pool.imap(function, items)

    def map(self, function: Function, items: list[Any], chunksize: int | None = None) -> list[Any]:
        return self.pool.map(function, items, chunksize)

    def stop(self) -> None:
        self.pool.terminate()  # what its `with` block does
        self.pool.join()


class Billiard(Multiprocessing):
    module = "billiard.pool"

    def start(self, workers: int, max_tasks: int | None = None) -> None:
        self.pool = self.library.Pool(workers, maxtasksperchild=max_tasks)


class Pebble(Contestant):
    module = "pebble"
    survives_death = True

    def start(self, workers: int, max_tasks: int | None = None) -> None:
        self.pool = self.library.ProcessPool(workers, max_tasks or 0, context=multiprocessing.get_context("fork"))

    def submit(self, function: Function, argument: Any) -> Callable[[], Any]:
        return self.pool.schedule(function, (argument,)).result

    def imap(self, function: Function, items: Iterable[Any]) -> Iterable[Any]:
        return self.pool.map(function, items).result()

    def map(self, function: Function, items: list[Any], chunksize: int | None = None) -> list[Any]:
        return list(self.pool.map(function, items, chunksize=chunksize or 1).result())

    def stop(self) -> None:
        self.pool.stop()
        self.pool.join()


class Mpire(Multiprocessing):
    module = "mpire"
    survives_death = False

    def start(self, workers: int, max_tasks: int | None = None) -> None:
        self.pool = self.library.WorkerPool(workers, start_method="fork", keep_alive=True)
        self.max_tasks = max_tasks

    def imap(self, function: Function, items: Iterable[Any]) -> Iterable[Any]:
        return self.pool.imap(function, items, chunk_size=1)

    def map(self, function: Function, items: list[Any], chunksize: int | None = None) -> list[Any]:
        return self.pool.map(function, items, chunk_size=chunksize, worker_lifespan=self.max_tasks)

    def stop(self) -> None:
        self.pool.terminate()


CONTESTANTS: dict[str, type[Contestant]] = {
    kind.__name__.lower(): kind for kind in (Forkpool, Multiprocessing, Futures, Loky, Pebble, Mpire, Billiard)
}
