"""Sum the posterior of one change in one series exactly, over onsets and the bank of noise settings.

    y = level + trend + size x change(t - onset) + noise

The level, the trend and the size have Jeffreys's prior given the onset, so they integrate out in closed form.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from jaxnorm.core.arrays import Array
from jaxnorm.core.blocks import float64, to_numpy
from jaxnorm.core.linalg import sweep
from jaxnorm.noise.bank import Bank
from jaxnorm.noise.changes import Changes, Shape
from jaxnorm.noise.filter import Gains, gains, signatures, whiten
from jaxnorm.noise.spikes import spikes_in

# Less than this share of a sum of squares is lost to rounding.
ROUNDING = 1e-12


class Mixture(NamedTuple):
    """Given each setting and onset the size has Student's t. The arrays are (settings, readings)."""

    weight: Array
    size: Array
    error: Array
    degrees_of_freedom: int

    def moments(self) -> tuple[float, float]:
        """Return the size's mean and standard deviation."""
        mean, free = (self.weight * self.size).sum(), self.degrees_of_freedom
        variance = (self.weight * (self.error**2 * free / (free - 2) + (self.size - mean) ** 2)).sum()
        return float(mean), float(variance**0.5)

    def quantile(self, share: float) -> float:
        """Return the size below which this share of the posterior lies."""
        weight, size, error = (array[self.weight > ROUNDING] for array in self[:3])
        free = self.degrees_of_freedom
        own = size + error * stdtrit(free, share)
        ends = (own - error).min(), (own + error).max()
        return brentq(lambda x: weight @ stdtr(free, (x - size) / error) - share, *ends)


def one_change(time: np.ndarray, values: np.ndarray, shape: Shape, allowed: np.ndarray) -> Mixture:
    """Return the posterior of a change whose onset is equally likely at each `allowed` reading.

    `time` runs from 0 to 1, and the values are standardized and have no gaps.
    """
    bank, count = Bank.of(time), len(time)
    spare = max(256, 1 << (count - 1).bit_length()) - count  # so that few lengths are compiled
    padded, live = np.pad(time, (0, spare), "edge"), np.pad(np.ones(count), (0, spare))
    columns, residuals = np.column_stack([np.ones(count), time, values]), values
    # A steep change hides spikes, so they are judged again on the residuals of the likeliest one.
    for _ in range(2):
        columns[:, 2] = values - spikes_in(residuals[:, None])[:, 0]
        with float64():
            fits = to_numpy(
                _every_onset(bank, padded, live, np.pad(columns, ((0, spare), (0, 0))), int(shape))
            )
        likelihood, size, error = (array[:, :count] for array in fits)
        likelihood = np.where(allowed, likelihood, -np.inf)
        weight = np.exp(likelihood - likelihood.max())
        likeliest = Changes(np.array([[int(shape)]]), np.array([[weight.sum(0).argmax()]]))
        terms = np.column_stack([columns[:, :2], likeliest.terms(time, time)[:, 0]])
        residuals = values - terms @ np.linalg.lstsq(terms, columns[:, 2])[0]
    return Mixture(weight / weight.sum(), size, error, count - 3)


@jax.jit
def _every_onset(bank: Bank, time: Array, live: Array, columns: Array, shape: Array) -> tuple[Array, ...]:
    """Return (settings, readings) log likelihoods, sizes and errors, from the columns 1, t and y."""
    filtering, free = gains(bank.memories, bank.variances, time, live)[0], live.sum() - 3
    white = whiten(filtering, columns, jnp.zeros((len(bank.memories), len(bank.log_weights), 3)))[1]

    def fit(gain: Array, weight: Array, white: Array) -> tuple[Array, ...]:
        matches = signatures(Gains(filtering.decay, gain[..., None], weight[:, None]), time, white)
        cross, own = (array[:, shape] for array in matches)
        products = white.T @ white
        inverse, log_volume = sweep(products[:2, :2])
        line = inverse @ products[:2, 2]
        information = own - (cross[:, :2] @ inverse * cross[:, :2]).sum(1)
        possible = information > ROUNDING * own
        information = jnp.where(possible, information, 1)
        size = (cross[:, 2] - cross[:, :2] @ line) / information
        left = products[2, 2] - products[2, :2] @ line - size**2 * information
        left = jnp.maximum(left, ROUNDING * products[2, 2] + 1e-60)
        log_scale = jnp.log(jnp.where(live > 0, weight, 1)).sum()
        likelihood = log_scale - (log_volume + (free + 1) * jnp.log(left)) / 2
        return jnp.where(possible, likelihood, -jnp.inf), size, jnp.sqrt(left / free / information)

    likelihood, size, error = jax.vmap(fit, (2, 1, 1))(filtering.gain, filtering.weight, white)
    return likelihood + bank.log_weights[:, None], size, error
