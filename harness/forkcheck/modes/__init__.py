"""The ways to search. Each chooses a target and sources of plans, and leaves the rest to the session."""
