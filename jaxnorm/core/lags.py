"""Means over time: a driver as a body with thermal inertia feels it, and plain running means."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array


@jax.jit
def smooth(time: Array, drivers: Array, lags: Array) -> Array:
    """Return the (times, drivers, lags) means of past readings, weighted by exp(-age / lag).

    Dividing by the sum of the weights makes the start of the record and its holes harmless.
    """

    def advance(past: Array, reading: tuple[Array, Array]) -> tuple[Array, Array]:
        elapsed, news = reading
        past = past * jnp.exp(-elapsed / lags) + news[..., None]
        return past, past[0] / jnp.maximum(past[1], 1e-30)

    known = jnp.isfinite(drivers)
    news = jnp.stack([jnp.where(known, drivers, 0), known.astype(drivers.dtype)], axis=1)
    start = jnp.zeros((2, drivers.shape[1], len(lags)), drivers.dtype)
    lagged = jax.lax.scan(advance, start, (jnp.diff(time, prepend=time[0]), news))[1]
    return jnp.where(known[..., None], lagged, jnp.nan)


def running_mean(time: np.ndarray, values: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Return the mean of (times, series) values within each time's `reach` either way, skipping gaps."""
    first, last = np.searchsorted(time, time - reach), np.searchsorted(time, time + reach, "right")
    sums, counts = (
        np.pad(a, ((1, 0), (0, 0))).cumsum(0) for a in (np.nan_to_num(values), np.isfinite(values))
    )
    return (sums[last] - sums[first]) / np.maximum(counts[last] - counts[first], 1)
