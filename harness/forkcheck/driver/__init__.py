"""Runs inside the pool's owner and workers, in any Python 3.9+. It imports the standard library and the pool only."""

import os

# This is the first of our code that a freshly started worker runs, as it loads its first task.
if "FORKCHECK_LINES" in os.environ:
    import forkcheck.driver.coverage  # noqa: F401
