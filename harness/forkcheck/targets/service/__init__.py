"""A server or a task queue, as a TOML file describes it. The driver is its client, and the supervisor its manager."""
