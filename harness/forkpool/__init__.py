"""A process pool that survives the death of any worker, leaves nothing behind, and is fast."""

from forkpool.errors import BrokenPool, RemoteTraceback, TaskStopped, TaskTimeout, WorkerLost
from forkpool.executor.pool import Pool
from forkpool.executor.standard import ProcessPoolExecutor
from forkpool.services.pipeline import Pipeline, pipeline
from forkpool.services.producer import Resumable
from forkpool.services.service import Incident, Report, stopping
from forkpool.services.supervisor import Supervisor, supervise

__all__ = [
    "BrokenPool",
    "Incident",
    "Pipeline",
    "Pool",
    "ProcessPoolExecutor",
    "RemoteTraceback",
    "Report",
    "Resumable",
    "Supervisor",
    "TaskStopped",
    "TaskTimeout",
    "WorkerLost",
    "pipeline",
    "stopping",
    "supervise",
]
