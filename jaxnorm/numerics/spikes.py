"""Single epochs far from both their neighbours, such as unwrapping errors and typing slips."""

import jax
import jax.numpy as jnp

from jaxnorm.core.arrays import Array

# In typical jumps between epochs, which are 1.13 standard deviations of white noise.
SPIKE = 3.1
GROSS = 6.5


def without_spikes(values: Array) -> Array:
    """(epochs, points) values, NaN in gaps, with spikes pulled in. Steps stay."""
    jumps = jnp.pad(jnp.diff(values, axis=0), ((1, 1), (0, 0)), constant_values=jnp.nan)
    moved = jnp.abs(jumps) > 0
    size, count = jnp.where(moved, jnp.abs(jumps), 0), jnp.maximum(moved.sum(0, dtype=float), 1)
    # Roots first and then a clipped mean, so that a huge spike does not set its own limit.
    rough = (jnp.sqrt(jnp.sqrt(size)).sum(0) / count) ** 4
    limit = SPIKE * jnp.minimum(size, 5 * rough).sum(0) / count
    # Beside a gap or an end, the one neighbour has to do.
    up, down = jumps[:-1], -jumps[1:]
    nearer = jnp.where(up * down < 0, 0, jnp.fmin(jnp.abs(up), jnp.abs(down)))
    return jnp.where(nearer > limit, values - jnp.sign(jnp.fmax(up, down)) * (nearer - 0.8 * limit), values)


def despiked(y: Array, mask: Array) -> Array:
    """The same for a block's values, which are zero in gaps, but only at points with a gross spike."""
    pairs = mask[1:] * mask[:-1]
    jumps = jnp.abs(jnp.diff(y, axis=0)) * pairs
    gross = (jumps.max(0) * pairs.sum(0) > GROSS * jumps.sum(0)) | (jnp.abs(y).max(0) > GROSS)

    def cleaned() -> Array:
        return jnp.where(gross & (mask > 0), without_spikes(jnp.where(mask > 0, y, jnp.nan)), y)

    return jax.lax.cond(gross.any(), cleaned, lambda: y)
