"""Hierarchical Bayesian regression on the drivers."""

from jaxnorm.normalizers.bayesian.model import Bayesian

__all__ = ["Bayesian"]
