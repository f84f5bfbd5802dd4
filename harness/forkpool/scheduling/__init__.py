"""Which worker runs which task, and what each task's outcome is."""
