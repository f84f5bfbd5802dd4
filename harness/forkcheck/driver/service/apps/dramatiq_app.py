"""The broker and the actor of a Dramatiq worker."""

import os
from typing import Any

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from forkcheck.driver.service import work
from forkcheck.driver.service.clients import QUEUE

work.start_application()
_make: Any = RedisBroker
broker = _make(url=f"unix://{os.path.join(os.environ[work.FOLDER], work.BROKER)}")
# Earlier versions start a server for it, on a port that is open to the network.
broker.middleware = [each for each in broker.middleware if type(each).__name__ != "Prometheus"]
dramatiq.set_broker(broker)
dramatiq.actor(queue_name=QUEUE)(work.run_task)
