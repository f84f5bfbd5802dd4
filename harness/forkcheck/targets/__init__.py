"""The kinds of thing that can be checked. Each says how it starts and is ready, and how it reports its tasks."""
