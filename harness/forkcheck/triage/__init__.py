"""Turns failed runs into findings: one for each cause, small, replayed and ranked."""
