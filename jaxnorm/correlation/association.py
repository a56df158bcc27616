"""The sums behind Pearson's, Spearman's and Kendall's coefficients, for many series at once."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxnorm.core.arrays import Array

LAGS_PER_STEP = 8


@jax.jit
def masked_sums(powers: Array, y: Array, anchor: Array) -> tuple[Array, Array, Array]:
    """Return the sums of (1, x, x²), of (y, x y) and of y², over the samples at which each series is finite.

    `powers` has the rows 1, x and x², and `y` (samples, series) is measured from its `anchor` (series,).
    """
    observed = jnp.isfinite(y)
    y = jnp.where(observed, y - anchor, 0)
    return powers @ observed.astype(float), powers[:2] @ y, (y * y).sum(0)


@jax.jit
def cosine(x: Array, y: Array) -> Array:
    """Return the cosine between (series, samples) integers. It is their correlation if both are centred."""
    x, y = x.astype(float), y.astype(float)
    return (x * y).sum(1) / jnp.sqrt((x * x).sum(1) * (y * y).sum(1))


@jax.jit
def inversions_within(runs: Array) -> Array:
    """Count, in (length, runs, series) integers, each series' descending pairs within a run."""
    length, highest = len(runs), runs.dtype.type(jnp.iinfo(runs.dtype).max)
    padded = lax.pad(runs, highest, [(0, length + LAGS_PER_STEP, 0), (0, 0, 0), (0, 0, 0)])

    def compare(step: Array, total: Array) -> Array:
        for lag in range(1, LAGS_PER_STEP + 1):
            first = step * LAGS_PER_STEP + lag
            total += runs > lax.dynamic_slice_in_dim(padded, first, length, allow_negative_indices=False)
        return total

    steps = -(-length // LAGS_PER_STEP)
    return lax.fori_loop(0, steps, compare, jnp.zeros_like(runs)).sum((0, 1), dtype=jnp.int64)
