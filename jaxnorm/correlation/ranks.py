"""Ranks with ties and gaps. Sorting stays in NumPy, which does it many times faster than XLA on a CPU.

Here each point is a row, so that its samples lie together in memory.
"""

from typing import Literal

import numpy as np


class Pairs:
    """A finite driver `x` (samples,) and `values` (samples, points), ranked among each point's samples.

    Every point's samples are put in the order of its own values. Gaps come last, tied in both variables.
    """

    def __init__(self, x: np.ndarray, values: np.ndarray) -> None:
        y = np.array(values.T, order="C")
        self._x, self._known = x, np.isfinite(y)
        self._complete = self._known.all()
        if not self._complete:
            y[~self._known] = np.inf
        self._order = np.argsort(y, axis=1)
        y.sort(axis=1)
        self._repeats = y[:, 1:] == y[:, :-1]
        self.count = self._known.sum(1, dtype=np.int32)
        self.observed = np.arange(len(x), dtype=np.int32) < self.count[:, None]

    def below(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how many of the point's samples are smaller than each one, in x and in y."""
        return self._x_ranks("left"), run_starts(self._repeats)

    def through(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how many are no larger, at the observed samples."""
        return self._x_ranks("right"), len(self._x) - run_starts(self._repeats[:, ::-1])[:, ::-1]

    def _x_ranks(self, side: Literal["left", "right"]) -> np.ndarray:
        ranks = np.searchsorted(np.sort(self._x), self._x, side).astype(np.int32).take(self._order)
        if self._complete:
            return ranks
        seen = np.zeros((len(ranks), len(self._x) + 1), np.int32)
        np.cumsum(self._known[:, np.argsort(self._x)], axis=1, out=seen[:, 1:])
        return np.where(self.observed, np.take_along_axis(seen, ranks, 1), self.count[:, None])


def sort_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two arrays of ranks, in the order of the first and then of the second."""
    bits = first.shape[1].bit_length()
    keys = first.astype(np.int32 if bits < 16 else np.int64) << bits | second
    keys.sort(axis=1)
    return (keys >> bits).astype(np.int32, copy=False), (keys & (1 << bits) - 1).astype(np.int32, copy=False)


def run_starts(repeats: np.ndarray) -> np.ndarray:
    """Return where each sample's run began, given which samples after the first repeat the one before."""
    starts = np.zeros((len(repeats), repeats.shape[1] + 1), np.int32)
    if not repeats.any():
        return starts + np.arange(starts.shape[1], dtype=np.int32)
    np.multiply(~repeats, np.arange(1, starts.shape[1], dtype=np.int32), out=starts[:, 1:])
    return np.maximum.accumulate(starts, axis=1, out=starts)
