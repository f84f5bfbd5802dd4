"""The start methods that do not copy the owner: spawn and forkserver.

The keeper is a new interpreter, or a child of `multiprocessing`'s fork server, and imports nothing of the program.
Under spawn each of its children becomes a new interpreter in turn. Every worker then reads a parcel from the owner,
takes on the owner's folder, `sys.path` and `sys.argv`, imports the main module, and unpickles what it is to run.
"""

from __future__ import annotations

import os
import pickle
import sys
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import context as contexts
from multiprocessing import current_process, forkserver, resource_tracker, spawn
from typing import Any, Callable

from forkpool.kernel import events, linux, parcels
from forkpool.kernel.events import EventPipe
from forkpool.kernel.retries import with_retries
from forkpool.supervision import as_process, interpreters
from forkpool.supervision.child import Child, ChildMain, flush_output, reseed, run_and_exit
from forkpool.supervision.keeper import Charter, Keeper
from forkpool.supervision.starters import Launch, StartedKeeper

_inherited: list[int] = []  # in a worker: the descriptors that its pickles refer to


class _Inherited:
    def __init__(self, index: int) -> None:
        self._index = index

    def detach(self) -> int:
        return _inherited[self._index]


class _Snapshot:
    """What a worker gets of the owner, taken at one moment.

    To `multiprocessing` it stands for the process that is being started, so locks and queues let themselves be pickled.
    """

    DupFd = _Inherited

    def __init__(self, main: ChildMain, dumps: Callable[[Any], bytes]) -> None:
        self.descriptors: list[int] = []
        weakref.finalize(self, parcels.close_all, self.descriptors).atexit = False
        self.environment = dict(os.environb)
        settings = spawn.get_preparation_data("worker")
        self.search_path: list[str] = settings["sys_path"]
        with self.starting():
            self.pickles = [pickle.dumps(settings), dumps(main)]

    @contextmanager
    def starting(self) -> Iterator[None]:
        contexts.set_spawning_popen(self)  # type: ignore[arg-type]
        try:
            yield
        finally:
            contexts.set_spawning_popen(None)

    def duplicate_for_child(self, descriptor: int) -> int:
        self.descriptors.append(os.dup(descriptor))
        return len(self.descriptors) - 1


class FreshStarter:
    """The first `workers` see the owner as it is now, later ones as it was when they were expected, or else as
    it is when they start."""

    def __init__(
        self, context: Any, main: ChildMain, isolated: bool, workers: int, dumps: Callable[[Any], bytes]
    ) -> None:
        self._context = context
        self._by_server = context.get_start_method() == "forkserver"
        self._charter = Charter(os.getpid(), partial(_prepare, self._by_server), isolated)
        self._take_snapshot = partial(_Snapshot, main, dumps)
        self._dumps = dumps
        self._snapshots = [self._take_snapshot()] * workers
        self._environment = self._snapshots[0].environment

    def start_keeper(self, ours: parcels.Socket, theirs: int, pipe: EventPipe) -> StartedKeeper:
        search_path, descriptors = self._snapshots[0].search_path, [theirs, pipe.writer]
        flush_output()
        if self._by_server:
            body = partial(_keep, self._charter, None)
            return StartedKeeper(*interpreters.start_from_server(search_path, body, descriptors))
        body = partial(_keep, self._charter, descriptors)
        return StartedKeeper(with_retries(partial(interpreters.start_interpreter, search_path, body, descriptors)))

    def expect(self, workers: int) -> None:
        self._snapshots += [self._take_snapshot()] * workers

    def launch(self) -> Launch:
        snapshot = self._snapshots.pop(0) if self._snapshots else self._take_snapshot()
        process = self._context.Process()
        ours, theirs = parcels.socket_pair()
        try:
            with ours, snapshot.starting():
                if not self._by_server:
                    changes = pickle.dumps(_changes(self._environment, snapshot.environment))
                    parcels.send(ours, [changes], [resource_tracker.getfd()])  # type: ignore[list-item]
                parcel = pickle.dumps([process.name, *snapshot.pickles, self._dumps(process)])
                parcels.send(ours, [parcel], snapshot.descriptors)
        except BaseException:
            os.close(theirs)
            raise
        return Launch(process, 0, [theirs])

    def close(self) -> None:
        self._snapshots.clear()


def _changes(old: dict[bytes, bytes], new: dict[bytes, bytes]) -> dict[bytes, bytes | None]:
    """Not the whole environment, because `os.environ` does not know what C code has set, and the keeper has that."""
    return {name: new.get(name) for name in old.keys() | new.keys() if old.get(name) != new.get(name)}


# In the keeper.


def _keep(charter: Charter, descriptors: list[int] | None) -> int:
    mask = linux.signal_mask()
    linux.set_signal_mask(linux.ALL_SIGNALS)
    commands, writer = descriptors or forkserver.get_inherited_fds() or []
    for descriptor in (commands, writer):
        os.set_inheritable(descriptor, False)
    flush_output()
    run_and_exit(Keeper(charter, parcels.adopt(commands), EventPipe(writer), mask, descriptors is not None).run)


def _prepare(by_server: bool) -> ChildMain:
    as_process.forget_exit_hooks()
    return _work_in_fork if by_server else _become_interpreter


# In a worker.


def _become_interpreter(child: Child) -> int:
    child.announce(events.BORN)
    source = parcels.adopt(child.descriptors[-1])
    changes, (tracker,) = parcels.receive(source)
    for name, value in pickle.loads(changes).items():
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value
    kept = [child.pipe.writer, *child.descriptors]
    interpreters.become_interpreter(sys.path, partial(_work_in_interpreter, child), kept, tracker)


def _work_in_interpreter(child: Child) -> int:
    for descriptor in (child.pipe.writer, *child.descriptors):
        os.set_inheritable(descriptor, False)
    return as_process.run_as(*_load(child), child)


def _work_in_fork(child: Child) -> int:
    child.announce(events.BORN)
    reseed()
    process, main = _load(child)
    if not as_process.FORKS_RUN_EXIT_HOOKS:  # so the main module does not expect its hooks to run here
        as_process.forget_exit_hooks()
    status = as_process.run_as(process, main, child)
    as_process.run_exit_hooks()
    return status


def _load(child: Child) -> tuple[Any, ChildMain]:
    starting: Any = current_process()
    starting._inheriting = True  # a main module that makes a pool as it is imported gets the usual error
    try:
        child.accept_signals()
        with parcels.adopt(child.descriptors.pop()) as source:
            parcel, _inherited[:] = parcels.receive(source)
        name, settings, main, process = pickle.loads(parcel)
        spawn.prepare({**pickle.loads(settings), "name": name})
        return pickle.loads(process), pickle.loads(main)
    except BaseException as error:
        if not isinstance(error, KeyboardInterrupt):
            traceback.print_exc()
            child.tell(events.NOT_LOADED)
        flush_output()
        os._exit(1)
    finally:
        del starting._inheriting
