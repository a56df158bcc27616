"""Knots: a few of the fitted inputs, from whose values a Gaussian process is interpolated to all others.

With f(X) = W f(Z), a kernel matrix is W K(Z, Z) W'. One W serves every kernel and length scale, so the number
of epochs drops out of the search for hyperparameters (Wilson and Nickisch, ICML 2015).
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.normalizers.gpr.kernels import Family, Shape

# The share of prior variance that the knots may miss, and still count as exact.
TOLERANCE = 1e-14


class Knots(NamedTuple):
    """The knots, and how to get from them to the epochs."""

    inputs: Array  # (knots, drivers)
    weights: Array  # (epochs, knots)
    exact: bool


def choose_knots(family: Family, drivers: np.ndarray, shapes: Shape, shares: np.ndarray, most: int) -> Knots:
    """At most `most` knots, by pivoted Cholesky on the mixture of `shapes` with these `shares`."""
    inputs, row = np.unique(drivers, axis=0, return_inverse=True)
    left = np.array(_variances(family, shapes, shares, inputs))
    floor = TOLERANCE * left.max()
    # Ties go by position, so that rounding errors do not choose the knots.
    preference = 1 + 1e-3 * np.linspace(1, 0, len(inputs))
    factor = np.zeros((min(most, len(inputs)), len(inputs)))
    pivots: list[int] = []
    while len(pivots) < len(factor) and left.max() > floor:
        pivot, done = int(np.argmax(left * preference)), factor[: len(pivots)]
        column = np.asarray(_column(family, shapes, shares, inputs, inputs[pivot]))
        factor[len(pivots)] = (column - np.einsum("k,ke->e", done[:, pivot], done)) / np.sqrt(left[pivot])
        left -= factor[len(pivots)] ** 2
        left[pivot] = 0
        pivots.append(pivot)
    # Unused knots round the count up, so that few sizes are compiled.
    size = min(-(-len(pivots) // 8) * 8, most)
    if len(inputs) <= size:
        return Knots(inputs, np.eye(len(inputs))[row.ravel()], True)
    factor = factor[: len(pivots)]
    weights = np.linalg.solve(np.triu(factor[:, pivots]), factor).T[row.ravel()]
    spare = (0, size - len(pivots))
    return Knots(inputs[np.pad(pivots, spare, "edge")], np.pad(weights, ((0, 0), spare)), left.max() <= floor)


@partial(jax.jit, static_argnames="family")
def _column(family: Family, shapes: Shape, shares: Array, inputs: Array, knot: Array) -> Array:
    return shares @ jax.lax.map(lambda shape: family.matrix(shape, inputs, knot[None])[:, 0], shapes)


def _variances(family: Family, shapes: Shape, shares: Array, inputs: Array) -> Array:
    if isinstance(family.members[0], str):
        return np.full(len(inputs), shares.sum())
    return jnp.ravel(jax.vmap(lambda x: _column(family, shapes, shares, x[None], x))(inputs))
