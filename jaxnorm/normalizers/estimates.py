"""A summary gives each estimate with its standard error and its 95% interval."""

import numpy as np

NORMAL_975 = 1.959964


def margin_95(error: np.ndarray, degrees_of_freedom: np.ndarray) -> np.ndarray:
    """Return half the width of a 95% interval."""
    # The Cornish-Fisher series for the quantile (Abramowitz and Stegun 26.7.5): within 0.2% from 3 on.
    return error * (NORMAL_975 + np.polyval([1.5895, 2.5558, 2.8225, 2.3723, 0], 1 / degrees_of_freedom))


def with_interval(
    name: str, value: np.ndarray, error: np.ndarray, degrees_of_freedom: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the columns `name`, `name_se`, `name_low` and `name_high`, with an interval from Student's t."""
    margin = margin_95(error, degrees_of_freedom)
    return {name: value, f"{name}_se": error, f"{name}_low": value - margin, f"{name}_high": value + margin}
