"""Starting, watching and ending child processes, for pools and services alike."""
