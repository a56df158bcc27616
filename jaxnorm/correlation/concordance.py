"""Kendall's tau-b and the counts that its test needs."""

import numpy as np

from jaxnorm.correlation.association import inversions_within
from jaxnorm.correlation.ranks import Pairs, run_starts, sort_pairs

# Up to this many samples, comparing every pair is the fastest way to count.
LONGEST_RUN = 512


def tau_b(pairs: Pairs) -> np.ndarray:
    """Return (concordant - discordant) / sqrt(pairs not tied in x * pairs not tied in y)."""
    x_ranks, y_ranks = pairs.below()
    x, y = sort_pairs(x_ranks, y_ranks)
    position = np.arange(x.shape[1], dtype=np.int32)
    gaps, total = x.shape[1] - pairs.count, pairs.count * (pairs.count - 1.0) / 2

    def tied(starts: np.ndarray) -> np.ndarray:
        return position.sum(dtype=np.int64) - starts.sum(1, dtype=np.int64) - gaps * (gaps - 1.0) / 2

    x_tied, y_tied = tied(x), tied(y)
    both_tied = tied(run_starts((x[:, 1:] == x[:, :-1]) & (y[:, 1:] == y[:, :-1])))
    score = total - x_tied - y_tied + both_tied - 2 * _inversions(y)
    untied = (total - x_tied) * (total - y_tied)
    return score / np.sqrt(np.where(untied > 0, untied, np.nan))


def tie_sums(pairs: Pairs) -> np.ndarray:
    """Return the (2, 2, points) sums of t(t - 1) and of t(t - 1)(t - 2) over ties of t samples.

    Those in x come first.
    """
    others = (np.subtract(pairs.through(), pairs.below()) - 1.0) * pairs.observed
    return np.stack([others.sum(2), np.vecdot(others, others - 1)], axis=1)


def _inversions(ranks: np.ndarray) -> np.ndarray:
    """Return how many pairs in each row are in descending order.

    A long row is cut into runs, by position and by value. Pairs that share a run of either kind are compared,
    and the others are counted from the table of runs, so the work grows as n^(4/3).
    """
    points, samples = ranks.shape
    if samples <= LONGEST_RUN:
        return _within_runs(ranks, samples)
    length = round(3 * samples ** (1 / 3))
    position = np.arange(samples, dtype=np.int32)
    run, runs = sort_pairs(ranks, position)[1] // length, -(-samples // length)
    cell = (np.arange(points)[:, None] * runs + position // length) * runs + run
    table = np.bincount(cell.ravel(), minlength=points * runs**2).reshape(points, runs, runs)
    lower_and_later = table[:, :-1, :0:-1].cumsum(1).cumsum(2)[:, :, ::-1]
    apart = np.einsum("pij,pij->p", table[:, 1:, :-1], lower_and_later)
    return _within_runs(ranks, length) + _within_runs(run, length) + apart


def _within_runs(ranks: np.ndarray, length: int) -> np.ndarray:
    points, samples = ranks.shape
    padded = np.full(
        (samples + -samples % length, points), samples, np.int16 if samples < 2**15 else np.int32
    )
    padded[:samples] = ranks.T
    return np.asarray(inversions_within(padded.reshape(-1, length, points).swapaxes(0, 1)))
