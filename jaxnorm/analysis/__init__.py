"""Whole jobs: from measurements to findings."""
