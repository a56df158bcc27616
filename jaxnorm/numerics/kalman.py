"""The Kalman filter behind the detector, run across points.

A healthy residual is a level that may wander, a steady trend, coloured and white noise, and two errors of
the environmental model: in its gain, and beyond the baseline's range. All are in units of the point's noise.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.numerics.arrays import Array

UNKNOWN = 1e5  # the variance of a level or trend that nothing is known about


class Noise(NamedTuple):
    """Variances, and the coloured part's time constant in epochs."""

    white: Array
    coloured: Array
    memory: Array
    walk: Array  # added to the level at each epoch


class Epoch(NamedTuple):
    """The filter's input; each entry has epochs first and broadcasts against points."""

    residual: Array  # NaN in gaps
    step: Array  # since the epoch before, in typical intervals
    time: Array  # in lengths of the baseline, from its middle
    gain: Array  # the standardized environmental part
    error: Array  # the standard deviation of its error beyond the baseline's range
    lasting: Array  # the share of that error which is left from the epoch before
    doubt: Array  # further white variance


class Belief(NamedTuple):
    """Of the state: level, trend, coloured noise, and perhaps the two errors."""

    mean: Array  # (state, ...)
    covariance: Array  # (state, state, ...)


class Forecast(NamedTuple):
    """One epoch as the filter saw it coming."""

    belief: Belief
    decay: Array  # (state, ...)
    rows: Array  # (state, ...) how the state adds up to the residual
    link: Array  # covariance of the state with the residual
    surprise: Array  # zero in gaps
    precision: Array  # of the surprise; zero in gaps


def first_belief(noise: Noise, states: int, mean_shape: tuple, covariance_shape: tuple) -> Belief:
    """Before any data."""
    variances = [UNKNOWN, UNKNOWN, noise.coloured, 100.0, 1.0][:states]
    return Belief(jnp.zeros((states, *mean_shape)), _diagonal(_stack(variances, covariance_shape)))


def forecast(belief: Belief, noise: Noise, epoch: Epoch, observed: Array) -> Forecast:
    """Move the belief on to an epoch, and compare it with the residual there."""
    states, shape = len(belief.mean), belief.covariance.shape[2:]
    kept = jnp.exp(-epoch.step / noise.memory)
    decay = _stack([1.0, 1.0, kept, 1.0, epoch.lasting][:states], shape)
    fresh = _stack(
        [noise.walk * epoch.step, 0.0, noise.coloured * (1 - kept**2), 0.0, 1 - epoch.lasting**2][:states],
        shape,
    )
    rows = _stack([1.0, epoch.time, 1.0, epoch.gain, epoch.error][:states], shape)
    mean, covariance = belief.mean * decay, belief.covariance * decay[:, None] * decay + _diagonal(fresh)
    link = _dot(covariance, rows)
    precision = observed / (_dot(link, rows) + noise.white + epoch.doubt)
    surprise = jnp.where(observed, epoch.residual - _dot(mean, rows), 0)
    return Forecast(Belief(mean, covariance), decay, rows, link, surprise, precision)


def update(seen: Forecast, surprise: Array) -> Belief:
    """The belief after a surprise, which the caller may have clipped."""
    weight = seen.link * seen.precision
    # Written so that the covariance stays exactly symmetric.
    learned = seen.link[:, None] * seen.link * seen.precision
    return Belief(seen.belief.mean + weight * surprise, seen.belief.covariance - learned)


def forget_level(belief: Belief, where: Array, time: Array, trend_variance: Array) -> Belief:
    """After a change: the level is unknown, and the trend may have changed too."""
    shape, states = belief.covariance.shape[2:], len(belief.mean)
    level = _stack([UNKNOWN * where, *[0.0] * (states - 1)], shape)
    turn = _stack([-time, 1.0, *[0.0] * (states - 2)], shape)
    added = _diagonal(level) + turn[:, None] * turn * (trend_variance * where)
    return Belief(belief.mean, belief.covariance + added)


@jax.jit
def noise_evidence(
    noise: Noise, residuals: Array, observed: Array, step: Array, time: Array
) -> tuple[Array, Array]:
    """(models, points) restricted log likelihoods of several noise models, and the best scale for each.

    `observed` is (epochs, points), or (epochs, 1) if no point has gaps, which shares the covariances.
    """
    noise = Noise(*(setting[:, None] for setting in noise))
    shape, common = (len(noise.white), residuals.shape[1]), (len(noise.white), observed.shape[1])

    def advance(carry: tuple[Belief, Array, Array], row: tuple[Epoch, Array]) -> tuple[tuple, None]:
        belief, squares, volume = carry
        seen = forecast(belief, noise, *row)
        squares += seen.surprise**2 * seen.precision
        return (update(seen, seen.surprise), squares, volume + jnp.log(seen.precision + ~row[1])), None

    nothing = jnp.zeros_like(step)
    start = first_belief(noise, 3, shape, common), jnp.zeros(shape), jnp.zeros(common)
    _, squares, volume = jax.lax.scan(
        advance, start, (Epoch(residuals, step, time, *[nothing] * 4), observed)
    )[0]
    freedom = jnp.maximum(observed.sum(0) - 2, 1)
    variance = squares / freedom + 1e-30
    # Noise that comes in bursts says less about its memory than the likelihood thinks (the sandwich correction).
    jumps = jnp.diff(residuals, axis=0) ** 2
    bursts = jnp.nan_to_num(jnp.nanmean(jumps[2:] * jumps[:-2], 0) / jnp.nanmean(jumps, 0) ** 2).clip(1, 4)
    return (volume - freedom * jnp.log(variance)) / 2 / bursts, jnp.sqrt(variance)


@jax.jit
def likeliest_change(
    noise: Noise, epochs: Epoch, restart: Array, allowed: Array, trend_variance: Array
) -> tuple[Array, Array, Array]:
    """For a step and for a drift: (2, points) the likeliest onset among `allowed`, the size and its z score.

    One backward pass gives the generalized least-squares estimate for every onset (de Jong and Penzer 1998,
    Diagnosing shocks in time series). `restart` marks the onsets of other changes.
    """
    shape = epochs.residual.shape[1:]

    def forward(belief: Belief, row: tuple[Epoch, Array]) -> tuple[Belief, tuple[Array, ...]]:
        epoch, changed = row
        belief = forget_level(belief, changed, epoch.time, trend_variance)
        seen = forecast(belief, noise, epoch, ~jnp.isnan(epoch.residual))
        return update(seen, seen.surprise), seen[1:]

    def backward(carry: tuple[Array, Array], row: tuple[Array, ...]) -> tuple[tuple[Array, Array], Array]:
        (score, information), (decay, rows, link, surprise, precision) = carry, row
        weight = link * precision
        pull = _dot(information, weight)
        score = score + rows * (surprise * precision - _dot(weight, score))
        cross = rows[:, None] * pull + pull[:, None] * rows
        information = information - cross + rows[:, None] * rows * (precision + _dot(pull, weight))
        time = rows[1]
        turning = information[1, 1] - 2 * time * information[0, 1] + time**2 * information[0, 0]
        found = jnp.stack([score[0], score[1] - time * score[0], information[0, 0], turning])
        return (score * decay, information * decay[:, None] * decay), found

    rows = jax.lax.scan(forward, first_belief(noise, 5, shape, shape), (epochs, restart))[1]
    found = jax.lax.scan(backward, (jnp.zeros((5, *shape)), jnp.zeros((5, 5, *shape))), rows, reverse=True)[1]
    score, information = found[:, :2], jnp.maximum(found[:, 2:], 1e-9)
    usable = (allowed & ~jnp.isnan(epochs.residual))[:, None]
    onset = jnp.where(usable, score**2 / information, -1).argmax(0)
    score, information = (jnp.take_along_axis(a, onset[None], 0)[0] for a in (score * usable, information))
    return onset, score / information, score / jnp.sqrt(information)


def _stack(entries: list, shape: tuple) -> Array:
    place = np.arange(len(entries)).reshape(-1, *[1] * len(shape))
    constants = np.reshape([entry if isinstance(entry, float) else 0.0 for entry in entries], place.shape)
    stacked = jnp.broadcast_to(constants, (len(entries), *shape))
    for number, entry in enumerate(entries):
        if not isinstance(entry, float):
            stacked = stacked + (place == number) * 1.0 * entry
    return stacked


def _diagonal(entries: Array) -> Array:
    return entries * np.eye(len(entries)).reshape(len(entries), len(entries), *[1] * (entries.ndim - 1))


def _dot(left: Array, right: Array) -> Array:
    """Sum over the state, which is the first axis of both."""
    return (left * right.reshape(len(right), *[1] * (left.ndim - right.ndim), *right.shape[1:])).sum(0)
