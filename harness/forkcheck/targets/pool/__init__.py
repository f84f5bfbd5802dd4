"""A pool in Python, which the driver calls as its plan says."""
