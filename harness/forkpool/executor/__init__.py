"""What a program calls: the pool, its `map`, and its end."""
