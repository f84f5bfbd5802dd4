"""The commands: one to a module, which is named after it and holds the function `command`."""
