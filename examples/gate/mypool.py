"""Stands for your own pool."""

import forkpool


class MyPool(forkpool.Pool):
    def submit(self, function, /, *arguments, **keywords):
        return super().submit(function, *arguments, **keywords)
