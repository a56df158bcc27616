"""The default chart: a bank of CUSUMs on the Kalman filter's surprises, which are independent."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.numerics.kalman import Belief, Epoch, Noise, first_belief, forecast, forget_level, update

# Each CUSUM is the likelihood ratio for a shift of this many standard deviations, up or down.
SHIFTS = np.array([0.3, 0.7, 1.6])
# No one epoch counts for more than this, so that a spike alone raises no alarm.
CLIP = 3.0
# A quiet spell may end at any time, so the noise variance never falls below this share of the baseline's.
QUIETEST = 0.8
# The filter takes in at most this much of a surprise, so that it is slow to accept a large step as normal.
BELIEVED = 2.0
# The replay of the baseline keeps the highest values in this many stretches of it.
SEGMENTS = 10


class Tuning(NamedTuple):
    """The chart's settings at each epoch."""

    width: Array  # the standard deviation to expect of the surprises
    adaptation: Array  # how fast the noise level is taken to change, per epoch
    limits: Array  # (epochs, shifts)


class Chart(NamedTuple):
    """(epochs, points) each."""

    statistic: Array  # the highest CUSUM over its limit; an alarm where above 1
    surprise: Array  # in standard deviations
    variance: Array  # the noise level, relative to the baseline's


@jax.jit
def run_chart(
    noise: Noise, epochs: Epoch, watched: Array, segment: Array, tunings: Tuning, trend_variance: Array
) -> tuple[Chart, Array]:
    """Chart the `watched` epochs. None depends on a later one. After an alarm the chart takes the new level.

    Also returns each CUSUM's highest value in each numbered `segment`, (segments, shifts, points).
    """
    shape = epochs.residual.shape[1:]
    shifts = np.concatenate([SHIFTS, -SHIFTS])[:, None]

    def advance(carry: tuple, row: tuple[Epoch, Array, Array, Tuning]) -> tuple[tuple, Chart]:
        (belief, sums, variance, previous, peaks), (epoch, watch, part, tuning) = carry, row
        observed = ~jnp.isnan(epoch.residual)
        seen = forecast(belief, noise, epoch, observed)
        sharpness = jnp.sqrt(seen.precision / variance)
        surprise = seen.surprise * sharpness
        score = jnp.clip(surprise / tuning.width, -CLIP, CLIP)
        informed = seen.precision > 1e-3
        sums = jnp.maximum(sums + informed * shifts * (score - shifts / 2), 0) * watch
        statistic = (sums / jnp.tile(tuning.limits, 2)[:, None]).max(0)
        believed: Belief = update(
            seen, seen.surprise * jnp.minimum(1, BELIEVED / (jnp.abs(surprise) + 1e-30))
        )
        believed = forget_level(believed, statistic > 1, epoch.time, trend_variance)
        # Differences between surprises show the noise level but not a shift, which must not hide itself.
        clipped = jnp.clip(surprise, -CLIP, CLIP)
        jitter = (clipped - previous) ** 2 / 2
        level = jnp.maximum(variance * (1 + informed * tuning.adaptation * (jitter - 1)), QUIETEST)
        peaks = peaks.at[part].set(jnp.maximum(peaks[part], sums))
        carry = believed, sums * (statistic <= 1), level, jnp.where(informed, clipped, previous), peaks
        return carry, Chart(statistic, jnp.where(informed, surprise, jnp.nan), variance)

    sums = jnp.zeros((len(shifts), *shape))
    start = first_belief(noise, 5, shape, shape), sums, jnp.ones(shape), sums[0], jnp.stack([sums] * SEGMENTS)
    carry, chart = jax.lax.scan(advance, start, (epochs, watched, segment, tunings))
    return chart, jnp.maximum(*jnp.split(carry[4], 2, axis=1))
