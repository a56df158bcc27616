"""A low-rank factor of a kernel matrix, from a few of its columns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Array


class PivotedCholesky(NamedTuple):
    """The approximation K ≈ F F', which is exact in the pivots' rows and columns."""

    pivots: np.ndarray  # (rank,) row numbers, in the order in which they were chosen
    factor: np.ndarray  # (rows, rank) F
    residual: np.ndarray  # (rows,) the diagonal of K - F F', and zero where that is within the tolerance


def pivoted_cholesky(
    diagonal: Array, column: Callable[[int], Array], max_rank: int, tolerance: float
) -> PivotedCholesky:
    """Factor a positive semidefinite matrix without forming it, taking the largest residual variance first.

    Args:
        diagonal: The matrix's diagonal.
        column: A function that returns the column with a given number.
        max_rank: The most columns that are taken.
        tolerance: It stops when no residual variance exceeds this share of the largest variance.
    """
    residual = np.array(diagonal, float)
    floor = tolerance * residual.max()
    # Ties go by position, so that rounding errors do not choose the pivots.
    preference = np.linspace(1.001, 1, len(residual))
    factor = np.empty((min(max_rank, len(residual)), len(residual)))
    pivots: list[int] = []
    while (rank := len(pivots)) < len(factor) and residual.max() > floor:
        pivot = int(np.argmax(residual * preference))
        unexplained = np.asarray(column(pivot)) - factor[:rank, pivot] @ factor[:rank]
        factor[rank] = unexplained / np.sqrt(residual[pivot])
        residual -= factor[rank] ** 2
        residual[pivot] = 0
        pivots.append(pivot)
    return PivotedCholesky(np.array(pivots, int), factor[:rank].T, np.where(residual > floor, residual, 0))
