"""A process pool that survives the death of any worker, leaves nothing behind, and is fast."""

from .errors import BrokenPool, RemoteTraceback, TaskStopped, TaskTimeout, WorkerLost
from .pipelines import Pipeline, pipeline
from .pool import Pool
from .producer import Resumable
from .service import Incident, Report, stopping
from .supervisor import Supervisor, supervise

ProcessPoolExecutor = Pool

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
