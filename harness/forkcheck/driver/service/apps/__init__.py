"""The minimal applications that the built-in services load."""
