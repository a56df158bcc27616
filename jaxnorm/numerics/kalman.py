"""The Kalman filter behind the detector, run across points.

A healthy residual is a level that may wander, a steady trend, coloured and white noise, and two errors of
the environmental model: in its gain, and beyond the baseline's range. All are in units of the point's noise.

Vectors and matrices over the state are Python lists of arrays over points, which XLA turns into plain loops.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxnorm.core.arrays import Array
from jaxnorm.numerics.spikes import without_spikes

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


Vector = list[Array]
Symmetric = list[Vector]  # its lower triangle


class Belief(NamedTuple):
    """Of the state: level, trend, coloured noise, and perhaps the two errors."""

    mean: Vector
    covariance: Symmetric


class Forecast(NamedTuple):
    """One epoch as the filter saw it coming."""

    belief: Belief
    kept: Array  # of the coloured noise, from the epoch before
    link: Vector  # covariance of the state with the residual
    surprise: Array  # zero in gaps
    precision: Array  # of the surprise; zero in gaps


def first_belief(noise: Noise, states: int, mean_shape: tuple, covariance_shape: tuple) -> Belief:
    """Before any data."""
    variances = [UNKNOWN, UNKNOWN, noise.coloured, 100.0, 1.0]
    covariance = _symmetric(
        states, lambda i, j: jnp.broadcast_to(variances[i] if i == j else 0.0, covariance_shape)
    )
    return Belief([jnp.zeros(mean_shape)] * states, covariance)


def forecast(belief: Belief, noise: Noise, epoch: Epoch, observed: Array) -> Forecast:
    """Move the belief on to an epoch, and compare it with the residual there."""
    kept = jnp.exp(-epoch.step / noise.memory)
    mean, covariance = _decayed(*belief, kept, epoch)
    fresh = {0: noise.walk * epoch.step, 2: noise.coloured * (1 - kept * kept), 4: 1 - epoch.lasting**2}
    for state in fresh.keys() & range(len(mean)):
        covariance[state][state] += fresh[state]
    rows = _rows(epoch)
    link = _apply(covariance, rows)
    precision = observed / (_dot(link, rows) + noise.white + epoch.doubt)
    surprise = jnp.where(observed, epoch.residual - _dot(mean, rows), 0)
    return Forecast(Belief(mean, covariance), kept, link, surprise, precision)


def update(seen: Forecast, surprise: Array) -> Belief:
    """The belief after a surprise, which the caller may have clipped."""
    (mean, covariance), weight = seen.belief, [link * seen.precision for link in seen.link]
    return Belief(
        [state + own * surprise for state, own in zip(mean, weight, strict=True)],
        _symmetric(len(mean), lambda i, j: covariance[i][j] - weight[i] * seen.link[j]),
    )


def forget_level(belief: Belief, where: Array, time: Array, trend_variance: Array) -> Belief:
    """After a change: the level is unknown, and the trend may have changed too."""
    ([level], [both, trend], *rest), turn = belief.covariance, trend_variance * where
    level += UNKNOWN * where + turn * time**2
    return Belief(belief.mean, [[level], [both - turn * time, trend + turn], *rest])


@jax.jit
def noise_evidence(
    noise: Noise, residuals: Array, observed: Array, step: Array, time: Array
) -> tuple[Array, Array]:
    """(models, points) restricted log likelihoods of several noise models, and the best scale for each.

    `observed` is (epochs, points), or (epochs, 1) if no point has gaps, which shares the covariances.
    """
    noise, residuals = Noise(*(setting[:, None] for setting in noise)), without_spikes(residuals)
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
    # Noise that comes in bursts says less about its memory than the likelihood thinks.
    jumps = jnp.diff(residuals, axis=0) ** 2
    bursts = jnp.nan_to_num(jnp.nanmean(jumps[2:] * jumps[:-2], 0) / jnp.nanmean(jumps, 0) ** 2).clip(1, 4)
    evidence = (volume - freedom * jnp.log(variance)) / 2
    return evidence.max(0) + (evidence - evidence.max(0)) / bursts, jnp.sqrt(variance)


@jax.jit
def likeliest_change(
    noise: Noise, epochs: Epoch, restart: Array, allowed: Array, trend_variance: Array
) -> tuple[Array, Array, Array]:
    """For a step and for a drift: (2, points) the likeliest onset among `allowed`, the size and its z score.

    One backward pass gives the generalized least-squares estimate for every onset (de Jong and Penzer 1998,
    Diagnosing shocks in time series). `restart` marks the onsets of other changes.
    """
    shape, epochs = epochs.residual.shape[1:], epochs._replace(residual=without_spikes(epochs.residual))

    def forward(belief: Belief, row: tuple[Epoch, Array]) -> tuple[Belief, tuple[Array, ...]]:
        epoch, changed = row
        belief = forget_level(belief, changed, epoch.time, trend_variance)
        seen = forecast(belief, noise, epoch, ~jnp.isnan(epoch.residual))
        return update(seen, seen.surprise), seen[1:]

    def backward(carry: tuple[Vector, Symmetric], row: tuple[Epoch, tuple]) -> tuple[tuple, Array]:
        (score, before), (epoch, (kept, link, surprise, precision)) = carry, row
        rows, weight = _rows(epoch), [own * precision for own in link]
        pull, news = _apply(before, weight), surprise * precision - _dot(weight, score)
        half = (precision + _dot(pull, weight)) / 2
        score = [own + _times(news, row) for own, row in zip(score, rows, strict=True)]
        pull = [own - _times(half, row) for own, row in zip(pull, rows, strict=True)]
        information = _symmetric(
            5, lambda i, j: before[i][j] - _times(pull[i], rows[j]) - _times(pull[j], rows[i])
        )
        ([level], [both, trend], *_), time = information, epoch.time
        found = jnp.stack(
            [score[0], score[1] - time * score[0], level, trend - time * (2 * both - time * level)]
        )
        return _decayed(score, information, kept, epoch), found

    start = first_belief(noise, 5, shape, shape)
    rows = jax.lax.scan(forward, start, (epochs, restart))[1]
    nothing = start.mean, _symmetric(5, lambda i, j: start.mean[0])
    found = jax.lax.scan(backward, nothing, (epochs, rows), reverse=True)[1]
    score, information = found[:, :2], jnp.maximum(found[:, 2:], 1e-9)
    usable = (allowed & ~jnp.isnan(epochs.residual))[:, None]
    onset = jnp.where(usable, score**2 / information, -1).argmax(0)
    score, information = (jnp.take_along_axis(a, onset[None], 0)[0] for a in (score * usable, information))
    return onset, score / information, score / jnp.sqrt(information)


def _rows(epoch: Epoch) -> Vector:
    """How the state adds up to the residual. None stands for 1."""
    return [None, epoch.time, None, epoch.gain, epoch.error]


def _decayed(vector: Vector, matrix: Symmetric, kept: Array, epoch: Epoch) -> tuple[Vector, Symmetric]:
    decay = [None, None, kept, None, epoch.lasting]
    return (
        [_times(own, factor) for own, factor in zip(vector, decay, strict=False)],
        _symmetric(len(vector), lambda i, j: _times(_times(matrix[i][j], decay[i]), decay[j])),
    )


def _symmetric(size: int, entry: Callable[[int, int], Array]) -> Symmetric:
    return [[entry(i, j) for j in range(i + 1)] for i in range(size)]


def _apply(matrix: Symmetric, vector: Vector) -> Vector:
    size = len(matrix)
    return [_dot([matrix[max(i, j)][min(i, j)] for j in range(size)], vector) for i in range(size)]


def _dot(left: Vector, right: Vector) -> Array:
    return reduce(jnp.add, map(_times, left, right))


def _times(array: Array, factor: Array) -> Array:
    return array if factor is None else array * factor
