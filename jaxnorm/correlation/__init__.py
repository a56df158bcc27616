"""How strongly each point follows a driver: Pearson, Spearman, Kendall and MIC."""

from jaxnorm.correlation.measures import MEASURES, coefficients

__all__ = ["MEASURES", "coefficients"]
