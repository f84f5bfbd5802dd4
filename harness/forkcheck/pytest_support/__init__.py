"""The parts of the pytest plugin, which it loads only once they are needed."""
