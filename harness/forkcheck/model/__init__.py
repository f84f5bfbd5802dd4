"""The vocabulary as data: scenario, plan, history, contract and verdict."""
