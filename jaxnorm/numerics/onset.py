"""Gibbs sampling of one change in a series with a level, a trend and AR(1) Student-t noise.

The level, the trend and the size are integrated out for every onset at once, by cumulative sums. The chain
therefore jumps between distant onsets, which a sampler that follows gradients would not.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxnorm.core.arrays import Array
from jaxnorm.normalizers.bayesian.student import FREEDOM, student_weights

CHAINS, WARMUP, DRAWS = 4, 200, 1000
# The prior standard deviation of the size: standard deviations of the series, for a drift per time span.
SIZE_PRIOR = 20.0
# Keeps a series without noise from collapsing the chain.
NOISE_FLOOR = 1e-4


class Draws(NamedTuple):
    """On (chains, draws) axes, except for `probability`."""

    probability: Array  # (epochs,) of the onset
    size: Array
    noise: Array
    correlation: Array


@jax.jit
def sample_change(
    y: Array, time: Array, gap: Array, allowed: Array, drift: Array, roughness: Array, seed: Array
) -> Draws:
    """Sample a step, or a `drift` that is zero at its onset.

    Args:
        y: (epochs,) standardized.
        time: (epochs,) from 0 to 1.
        gap: (epochs,) rows since the last observation: infinite for the first, zero for padding at the end.
        allowed: (epochs,) where the onset may be.
        drift: Whether the change is a drift.
        roughness: A first guess of the noise.
        seed: An integer.
    """
    real, index = gap > 0, jnp.arange(len(y))
    columns = jnp.stack([jnp.ones_like(y), time, y])

    def whiten(series: Array, rho: Array) -> tuple[Array, Array]:
        memory = jnp.where(real, jnp.exp(jnp.log(rho) * gap), 0)
        gain = real / jnp.sqrt(1 - memory**2)
        return (series - memory * jnp.roll(series, 1, -1)) * gain, gain

    def later(terms: Array) -> Array:
        return jax.lax.cumsum(terms, terms.ndim - 1, reverse=True) - terms

    def advance(carry: tuple[Array, ...], step: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        (precision, rho, noise, total), keys, kept = carry, jax.random.split(step[0], 3), step[1]
        normal, uniform = jax.random.normal(keys[0], (5,)), jax.random.uniform(keys[1], (2,))
        white, gain = whiten(columns, rho)
        weighted = white * precision
        products, (by_one, by_time) = weighted @ white.T, later(white[:2, None] * weighted)
        # Each onset's change, times the columns and times itself.
        cross = jnp.where(drift, by_time - time * by_one, by_one + gain * weighted)
        own = jnp.where(
            drift, by_time[1] - 2 * time * by_one[1] + time**2 * by_one[0], by_one[0] + gain**2 * precision
        )
        slope = products[0, 1] / products[0, 0]
        root = jnp.array([[1, -slope], [0, 1]]) / jnp.sqrt(
            jnp.diag(products)[:2] - jnp.array([0, slope * products[0, 1]])
        )
        along, line = root.T @ cross[:2], root.T @ products[:2, 2]
        sharpness = jnp.maximum(own - (along**2).sum(0), 0) + SIZE_PRIOR**-2
        sizes = (cross[2] - line @ along) / sharpness
        chance = jax.nn.softmax(
            jnp.where(allowed, 0.5 * (sizes**2 * sharpness - jnp.log(sharpness)), -jnp.inf)
        )
        onset = (chance.cumsum() < uniform[0]).sum()
        size = sizes[onset] + normal[2] / jnp.sqrt(sharpness[onset])
        level = root @ (line - size * along[:, onset] + normal[:2])
        residuals = (
            y - level @ columns[:2] - size * (index >= onset) * jnp.where(drift, time - time[onset], 1)
        )

        def density(rho: Array, noise: Array) -> Array:
            shocks, gain = whiten(residuals / noise, rho)
            terms = jnp.log(gain / noise) - (FREEDOM + 1) / 2 * jnp.log1p(shocks**2 / FREEDOM)
            return jnp.where(real, terms, 0).sum() - (NOISE_FLOOR / noise) ** 2

        # A Metropolis step for the memory and the size of the shocks, and then each shock's weight.
        reach = 1.5 * normal[3:] / jnp.sqrt(real.sum())
        other = jnp.clip(jnp.abs(rho + reach[0]), 1e-6, 1 - 1e-6)
        proposed = noise * jnp.exp(reach[1]) * jnp.sqrt((1 - rho**2) / (1 - other**2))
        accept = (jnp.log(uniform[1]) < density(other, proposed) - density(rho, noise)) & (other < 0.99)
        rho, noise = jnp.where(accept, other, rho), jnp.where(accept, proposed, noise)
        chi_square = (jax.random.normal(keys[2], (FREEDOM + 1, len(y))) ** 2).mean(0)
        precision = chi_square * student_weights(whiten(residuals / noise, rho)[0] ** 2) / noise**2
        return (precision, rho, noise, total + chance * kept), (size, noise, rho)

    def chain(key: Array) -> tuple[Array, ...]:
        steps = jax.random.split(key, WARMUP + DRAWS), jnp.arange(WARMUP + DRAWS) >= WARMUP
        noise = jnp.maximum(roughness, NOISE_FLOOR)
        (*_, total), draws = jax.lax.scan(advance, (real / noise**2, 0.1, noise, jnp.zeros_like(y)), steps)
        return total / DRAWS, *(draw[WARMUP:] for draw in draws)

    probability, *draws = jax.lax.map(chain, jax.random.split(jax.random.key(seed), CHAINS))
    return Draws(probability.mean(0), *draws)
