"""Validation studies. Each module has `run(quick)`, which yields (case, measured, target)."""
