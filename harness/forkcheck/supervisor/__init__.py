"""The process that traces a run, fires its faults, judges its history and cleans up after it."""
