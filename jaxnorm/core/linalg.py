"""Small linear systems, one per point.

Batched LAPACK calls can hang inside `jit` on jax 0.10, and they loop over points. Here the batch axes
come last, so each step is one vector operation across points.
"""

import jax
import jax.numpy as jnp

from jaxnorm.core.arrays import Array


def invert(matrix: Array) -> Array:
    """Inverse of positive definite matrices of shape (size, size, ...), by the sweep operator."""
    size = matrix.shape[0]
    index = jnp.arange(size).reshape((size,) + (1,) * (matrix.ndim - 2))

    def sweep(k: Array, swept: Array) -> Array:
        row, pivot, here = swept[k], swept[k, k], index == k
        edge = jnp.where(here, -1.0, row) / pivot
        rest = swept - row[:, None] * edge[None]
        return jnp.where(here[:, None], edge[None], jnp.where(here[None], edge[:, None], rest))

    return -jax.lax.fori_loop(0, size, sweep, matrix)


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
