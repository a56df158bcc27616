"""Gaussian process regression on the drivers."""

from jaxnorm.normalizers.gpr.model import GPR, PAPER_SETTINGS

__all__ = ["GPR", "PAPER_SETTINGS"]
