"""A process pool that survives the death of any worker, leaves nothing behind, and is fast."""

from .errors import BrokenPool, RemoteTraceback, TaskStopped, TaskTimeout, WorkerLost
from .pool import Pool

ProcessPoolExecutor = Pool

__all__ = ["BrokenPool", "Pool", "ProcessPoolExecutor", "RemoteTraceback", "TaskStopped", "TaskTimeout", "WorkerLost"]
