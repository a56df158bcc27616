"""Validation studies. Each has `run(scale)`, which yields (case, measured, target)."""
