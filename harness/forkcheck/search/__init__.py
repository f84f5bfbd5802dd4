"""Chooses the plans to run, and turns their failures into small findings."""
