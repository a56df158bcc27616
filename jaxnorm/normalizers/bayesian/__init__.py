"""The Bayesian normalizer regresses all points on the drivers together, in a hierarchical model."""

from jaxnorm.normalizers.bayesian.model import Bayesian

__all__ = ["Bayesian"]
