"""Standardize series into blocks, and say which of them cannot be fitted."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array, Arrays, Block
from jaxnorm.core.status import Status


def standardize(values: np.ndarray, slot: np.ndarray, fewest: int) -> tuple[Block, Arrays]:
    """Return a block to fit, and each point's `center`, `scale`, `count` and `status`.

    A point that cannot be fitted is replaced by a harmless series without gaps, so that no model has to
    guard against it. Call this under `float64`.
    """
    y, scaling = _standardize(values, fewest)
    failed = np.asarray(scaling["status"]) != Status.OK
    complete = (failed | (np.asarray(scaling["count"]) == len(values))).all()
    mask = np.ones((len(values), 1)) if complete else (np.isfinite(values) | failed).astype(float)
    return Block(y, mask, slot), scaling


def rescale(values: Array, state: Arrays) -> Block:
    """Return later values of fitted points, on the scale of the fit. Failed points are all gaps."""
    observed = jnp.isfinite(values) & (state["status"] == Status.OK)
    y = (jnp.where(observed, values, state["center"]) - state["center"]) / state["scale"]
    return Block(y, observed.astype(y.dtype), state["slot"])


@jax.jit
def _standardize(values: Array, fewest: Array) -> tuple[Array, Arrays]:
    observed = ~jnp.isnan(values)
    count = observed.sum(0, dtype=float)
    center = jnp.where(observed, values, 0).sum(0) / count
    deviation = jnp.where(observed, values - center, 0)
    scale = jnp.sqrt((deviation**2).sum(0) / count)
    status = jnp.select(
        [count == 0, ~jnp.isfinite(scale), count < fewest, scale <= 1e-13 * jnp.abs(center)],
        [int(Status.EMPTY), int(Status.INFINITE), int(Status.TOO_SHORT), int(Status.CONSTANT)],
    ).astype(jnp.int8)
    ok = status == int(Status.OK)
    center, scale = jnp.where(ok, center, 0), jnp.where(ok, scale, 1)
    harmless = np.sqrt(2) * np.sin(np.arange(1.0, len(values) + 1) ** 2)
    y = jnp.where(ok, deviation * (1 / scale), harmless[:, None])
    return y, {"center": center, "scale": scale, "count": count, "status": status}
