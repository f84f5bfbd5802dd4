"""Turns a failing run into a script that needs only the pool's library."""
