"""Estimates with their 95% intervals, as columns of a summary."""

import numpy as np

NORMAL_975 = 1.959964


def margin_95(error: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Half the width of a 95% interval."""
    # The Cornish-Fisher series for the quantile (Abramowitz and Stegun 26.7.5): within 0.2% from 3 on.
    return error * (NORMAL_975 + np.polyval([1.5895, 2.5558, 2.8225, 2.3723, 0], 1 / freedom))


def with_interval(
    name: str, value: np.ndarray, error: np.ndarray, freedom: np.ndarray
) -> dict[str, np.ndarray]:
    """`name`, `name_se`, `name_low` and `name_high`, by Student's t with `freedom` degrees of freedom."""
    margin = margin_95(error, freedom)
    return {name: value, f"{name}_se": error, f"{name}_low": value - margin, f"{name}_high": value + margin}
