"""The sums behind Pearson's and Kendall's coefficients, with samples in rows and series in columns."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxnorm.numerics.arrays import Array


@jax.jit
def product_moment(x: Array, y: Array) -> Array:
    """Pearson's r over the samples where `y` is finite; NaN if either side is constant there.

    `x` is finite, and has a column for each series or one for all.
    """
    observed = jnp.isfinite(y)
    ones = jnp.ones(len(y))
    count = ones @ observed.astype(float)

    def centred(values: Array) -> tuple[Array, Array]:
        deviation = jnp.where(observed, values - ones @ jnp.where(observed, values, 0) / count, 0)
        return deviation, ones @ deviation

    (dx, x_error), (dy, y_error) = centred(x), centred(y)
    xx, yy, xy = ones @ (dx * dx), ones @ (dy * dy), ones @ (dx * dy)
    # All that is left of a constant series is the rounding error of its mean.
    x_spread, y_spread = xx - x_error**2 / count, yy - y_error**2 / count
    r = (xy - x_error * y_error / count) / (jnp.sqrt(x_spread) * jnp.sqrt(y_spread))
    return jnp.where((x_spread > 1e-6 * xx) & (y_spread > 1e-6 * yy), jnp.clip(r, -1, 1), jnp.nan)


@jax.jit
def inversions_within(runs: Array) -> Array:
    """For (length, runs, series) integers, each series' pairs that lie in one run and in descending order."""
    length = len(runs)
    later = jnp.concatenate([runs, jnp.full_like(runs, jnp.iinfo(runs.dtype).max)])

    def compare(lag: Array, total: Array) -> Array:
        return total + (runs > lax.dynamic_slice_in_dim(later, lag, length))

    return lax.fori_loop(1, length, compare, jnp.zeros_like(runs)).sum((0, 1), dtype=jnp.int64)
