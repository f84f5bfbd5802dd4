"""How tasks reach a worker, run there, and come back."""
