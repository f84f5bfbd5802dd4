"""What is done to a service from outside, as by a deploy or an outage."""

from typing import Literal

MASTER, BROKER = "master", "broker"
"""The roles under which a service's own processes are named."""

Operation = Literal[
    "reload", "upgrade", "restart", "quick-restart", "kill-master",
    "early-stop", "early-reload", "broker-restart", "broker-drop",
]  # fmt: skip
EXIT = "exit"
"""No plan asks for this one: the master has ended by itself, and is started again."""

WORDS: dict[str, str] = {
    "reload": "a reload",
    "upgrade": "a new master's takeover",
    "restart": "a graceful restart",
    "quick-restart": "a quick restart",
    "kill-master": "a kill of the master",
    "early-stop": "a stop during start-up",
    "early-reload": "a reload during start-up",
    "broker-restart": "a restart of the broker",
    "broker-drop": "a drop of the broker's connections",
    EXIT: "the master's exit",
}
DEEDS: dict[Operation, str] = {
    "reload": "reload, and wait until the old workers are gone",
    "upgrade": "have a new master take over, and stop the old one",
    "restart": "stop the master gracefully, and start it again",
    "quick-restart": "stop the master quickly, and start it again",
    "kill-master": "SIGKILL the master and then its workers, and start it again",
    "early-stop": "restart the master, stop it as its first worker starts, and start it again",
    "early-reload": "restart the master, and reload as its first worker starts",
    "broker-restart": "restart the broker, which keeps its data",
    "broker-drop": "have the broker drop its connections",
}
SEAMLESS = frozenset({"reload", "upgrade"})
"""The service goes on taking tasks, and new workers may run beside the old."""
OVERLAPPING = SEAMLESS | {"early-reload"}
ON_BROKER = frozenset({"broker-restart", "broker-drop"})
