"""Runs inside the pool's owner and workers, in any Python 3.9+. It imports the standard library and the pool only."""
