"""Thermal inertia: a driver as a body with a given time constant feels it."""

import jax
import jax.numpy as jnp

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
