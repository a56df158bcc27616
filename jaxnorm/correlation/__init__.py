"""How strongly each point follows a driver: Pearson, Spearman, Kendall and MIC."""

from jaxnorm.correlation.labelled import correlate, kendall, mic, pearson, spearman
from jaxnorm.correlation.measures import MEASURES, coefficients

__all__ = ["MEASURES", "coefficients", "correlate", "kendall", "mic", "pearson", "spearman"]
