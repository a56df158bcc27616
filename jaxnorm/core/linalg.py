"""Small linear systems, one per point.

Batched LAPACK calls can hang inside `jit` on jax 0.10, and they loop over points. Here the batch axes
come last, so each step is one vector operation across points.
"""

import jax
import jax.numpy as jnp

from jaxnorm.core.arrays import Array


def sweep(matrix: Array) -> tuple[Array, Array]:
    """Return the inverses and the log determinants of positive definite (size, size, ...) matrices."""
    size = matrix.shape[0]
    index = jnp.arange(size).reshape((size,) + (1,) * (matrix.ndim - 2))

    def eliminate(swept: Array, k: Array) -> tuple[Array, Array]:
        row, pivot, here = swept[k], swept[k, k], index == k
        edge = jnp.where(here, -1.0, row) / pivot
        rest = swept - row[:, None] * edge[None]
        return jnp.where(here[:, None], edge[None], jnp.where(here[None], edge[:, None], rest)), pivot

    if size == 0:
        return matrix, jnp.zeros(matrix.shape[2:])
    swept, pivots = jax.lax.scan(eliminate, matrix, jnp.arange(size))
    return -swept, jnp.log(jnp.abs(pivots)).sum(0)


def invert(matrix: Array) -> Array:
    """Return the inverses of positive definite (size, size, ...) matrices."""
    return sweep(matrix)[0]


def multiply(matrix: Array, vector: Array) -> Array:
    """(rows, size, ..., points or 1) matrices times (size, ..., points) vectors."""
    if matrix.shape[-1] == 1:
        return jnp.einsum("ij...,j...p->i...p", matrix[..., 0], vector)
    return (matrix * vector[None]).sum(1)


def gram(features: Array, weights: Array) -> Array:
    """(size, size, points) weighted Gram matrices of shared (epochs, size) features."""
    if weights.shape[1] == 1:
        return (features.T @ (features * weights))[..., None]
    if weights.shape[1] < features.shape[1]:
        return jax.lax.map(lambda w: features.T @ (features * w[:, None]), weights.T).transpose(1, 2, 0)
    return jnp.tensordot(features[:, :, None] * features[:, None, :], weights, axes=(0, 0))
