"""Load experiments: each cell of a grid is an ordinary plan, which is measured and checked from its history."""
