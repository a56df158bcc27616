"""The maximal information coefficient of ranked pairs."""

import numpy as np

from jaxnorm.correlation.ranks import Pairs, sort_pairs
from jaxnorm.numerics.mic import most_cells, oriented_mic

# Edges x series in one step of the search: enough to outweigh the cost of taking a step.
STEP_VALUES = 2048


def maximal_information(pairs: Pairs) -> np.ndarray:
    """MIC for each point; NaN with fewer than two samples."""
    points, samples = pairs.observed.shape
    x_sorted, y_by_x = sort_pairs(pairs.x.below, pairs.y.below)
    y_sorted, x_by_y = sort_pairs(pairs.y.below, pairs.x.below)
    length = max(32, samples + -samples % (1 << max(samples.bit_length() - 4, 3)))  # few compiled lengths
    count = np.tile(pairs.count, 2).astype(np.int32)

    def both_ways(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        joined = np.empty((length, 2 * points), np.int32)
        joined[:samples, :points], joined[:samples, points:], joined[samples:] = first.T, second.T, count
        return joined

    counts, which = np.unique(count, return_inverse=True)
    cells = np.array([most_cells(size) for size in counts.tolist()], np.int32)[which]
    ranks = both_ways(x_sorted, y_sorted), both_ways(y_by_x, x_by_y), both_ways(y_sorted, x_sorted)
    tile = min(max(STEP_VALUES // (2 * points), 4), length)
    scores = np.asarray(oriented_mic(*ranks, count, cells, tile))
    return np.where(pairs.count > 1, scores.reshape(2, points).max(0), np.nan)
