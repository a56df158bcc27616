"""Ranks with ties and gaps. Sorting stays in NumPy, which does it many times faster than XLA on a CPU.

Here each point is a row, so that its samples lie together in memory.
"""

from typing import NamedTuple

import numpy as np


class Ranks(NamedTuple):
    """For each sample, how many are smaller and how many are no larger. Gaps tie above everything else."""

    below: np.ndarray  # (points or 1, samples)
    through: np.ndarray

    @property
    def middle(self) -> np.ndarray:
        """Twice the midrank, less one."""
        return self.below + self.through


class Pairs(NamedTuple):
    """The driver and some points, both ranked among the samples that each point has."""

    x: Ranks
    y: Ranks
    observed: np.ndarray  # (points, samples)
    count: np.ndarray  # (points,)


def rank_pairs(x: np.ndarray, values: np.ndarray) -> Pairs:
    """Rank finite `x` (samples,) and `values` (samples, points), whose other entries are gaps."""
    y = np.array(values.T, order="C")
    observed = np.isfinite(y)
    count, driver = observed.sum(1), _rank(x[None])
    if not observed.all():
        y[~observed] = np.inf
        seen = np.zeros((len(y), len(x) + 1), np.int32)
        np.cumsum(observed[:, np.argsort(x)], axis=1, out=seen[:, 1:])
        below, through = (seen.take(bound[0], axis=1) for bound in driver)
        driver = Ranks(np.where(observed, below, seen[:, -1:]), np.where(observed, through, len(x)))
    return Pairs(driver, _rank(y), observed, count)


def sort_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays of ranks, in the order of the first and then of the second."""
    bits = first.shape[1].bit_length()
    keys = first.astype(np.int32 if bits < 16 else np.int64) << bits | second
    keys.sort(axis=1)
    return (keys >> bits).astype(np.int32, copy=False), (keys & (1 << bits) - 1).astype(np.int32, copy=False)


def run_starts(repeats: np.ndarray) -> np.ndarray:
    """Where each sample's run began, given which samples after the first repeat the one before."""
    starts = np.zeros((len(repeats), repeats.shape[1] + 1), np.int32)
    np.multiply(~repeats, np.arange(1, starts.shape[1], dtype=np.int32), out=starts[:, 1:])
    return np.maximum.accumulate(starts, axis=1, out=starts)


def _rank(values: np.ndarray) -> Ranks:
    points, samples = values.shape
    order = np.argsort(values, axis=1)
    order += np.arange(0, values.size, samples)[:, None]
    ordered = values.take(order)
    repeats = ordered[:, 1:] == ordered[:, :-1]

    def unsorted(ranks: np.ndarray) -> np.ndarray:
        placed = np.empty(values.size, np.int32)
        placed[order] = ranks
        return placed.reshape(points, samples)

    if not repeats.any():
        below = unsorted(np.arange(samples, dtype=np.int32))
        return Ranks(below, below + 1)
    return Ranks(unsorted(run_starts(repeats)), unsorted(samples - run_starts(repeats[:, ::-1])[:, ::-1]))
