"""The built-in adapters, one to a module, each under the name `ADAPTER`."""

BUILT_IN = {
    "forkpool": "forkpool.Pool, the reference pool",
    "futures": "concurrent.futures.ProcessPoolExecutor",
    "multiprocessing": "multiprocessing.Pool",
    "loky": "loky's reusable executor, under joblib",
    "joblib": "joblib.Parallel",
    "pebble": "pebble.ProcessPool",
    "mpire": "mpire.WorkerPool",
    "billiard": "billiard.Pool, under Celery",
}
