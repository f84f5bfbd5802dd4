"""Turns summaries and findings into files and text."""
