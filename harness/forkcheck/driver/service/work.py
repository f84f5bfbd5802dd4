"""What a service's own processes do for forkcheck. They find the run's folder in their environment."""

from __future__ import annotations

import base64
import json
import os
import pickle
import socket
from typing import Any

from forkcheck.driver.journal import Journal
from forkcheck.driver.tasks import Order, initialize

FOLDER = "FORKCHECK_SERVICE"
SETTINGS, SOCKET, BROKER, BACKEND, GONE = "settings.json", "socket", "broker", "backend", "gone"
"""The files in that folder. The last is there once the master has ended for good."""

NOT_TAKEN = "not taken"
"""Among the options that are read from the user's settings, the key of the names that were passed over."""

_MOST_CRASHES = 3
"""A queue may redeliver for ever a task that always kills its worker."""


def settings(folder: str = "") -> dict[str, Any]:
    with open(os.path.join(folder or os.environ[FOLDER], SETTINGS)) as file:
        return dict(json.load(file))


def write_settings(path: str, taken: dict[str, Any], others: list[str]) -> None:
    """Only plain values can be handed to a worker."""
    plain = {name: value for name, value in taken.items() if value is None or isinstance(value, (int, float, str))}
    with open(path, "w") as file:
        json.dump({**plain, NOT_TAKEN: [name for name in dict.fromkeys([*taken, *others]) if name not in plain]}, file)


def start_application() -> None:
    initialize(settings()["initializer"])


def answer_to(call: bytes) -> bytes:
    """Only the run's own processes can reach a service's sockets, so a call may be a pickle."""
    try:
        function, argument = pickle.loads(call)
        if isinstance(argument, Order) and argument.always:
            starts = Journal.at(argument.events).starts_of(argument.number)
            argument = argument._replace(always=starts < _MOST_CRASHES)
        return pickle.dumps((function(argument), None))
    except Exception as error:
        return pickle.dumps((None, error))


def run_task(name: str, call: str) -> None:
    """A queue's task. Its connection tells the owner that it is running, and then carries its answer."""
    with socket.socket(socket.AF_UNIX) as owner:
        owner.connect(os.path.join(os.environ[FOLDER], BACKEND))
        owner.sendall(f"{name}\n".encode())
        answer = answer_to(base64.b64decode(call))
        owner.sendall(b"%d\n%b" % (len(answer), answer))
