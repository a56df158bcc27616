"""Bayesian regression with changes, averaged over the bank of noise settings.

    y = X b + Σ size x change + noise,    b ~ N(0, s² / precision)

For each setting the filter whitens y and X, and b, the sizes and s² are integrated out in closed form.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.core.blocks import kernel, take_points
from jaxnorm.core.linalg import invert, sweep
from jaxnorm.noise.bank import Bank
from jaxnorm.noise.changes import Changes
from jaxnorm.noise.filter import gains, whiten
from jaxnorm.noise.patterns import CHUNK, NARROW, WIDE, Pattern, Regressors, map_patterns
from jaxnorm.noise.spikes import NEIGHBOURS, departures, excess, jitter, median_of_five
from jaxnorm.settings import CONFIRMING_READINGS, SPIKE

# The precision of a coefficient about which nothing is known beforehand.
FLAT = 1e-12

Outcome = TypeVar("Outcome")
Each = TypeVar("Each")


class Posterior(NamedTuple):
    """What some points' readings say, with points on the last axis and in the points' own units.

    The state is the regressors' coefficients, then the coefficients of 1, t and t²/2 with which the changes
    continue, then the noise's correlated components at the last reading.
    """

    likelihood: Array  # (settings, points) the logarithm, with all else integrated out
    evidence: Array  # the logarithm of its mean over the bank
    mean: Array  # (state, points)
    covariance: Array  # (state, state, points)
    noise: Array  # (1 + memories, points) the variance of each component
    variance: Array  # s²
    own_variance: Array  # s² from the point's own readings alone
    degrees_of_freedom: Array  # of the estimates
    setting: Array  # the likeliest
    jitter: Array  # the scale on which spikes are judged
    latest: Array  # how far the last reading is from the median of its neighbours


class Sizes(NamedTuple):
    """The changes' (changes, points) sizes, and their standard errors."""

    size: Array
    error: Array


def regress(
    bank: Bank, regressors: Regressors, values: np.ndarray, group: np.ndarray, changes: Changes
) -> tuple[Posterior, Sizes]:
    """Fit (epochs, points) values, which are NaN at the epochs to leave out."""

    def run(which: np.ndarray | slice, own: Changes) -> tuple[Posterior, Sizes]:
        function = partial(_regress, bank, regressors.precision)
        return map_patterns(
            function, regressors, values[:, which], group[which], own, may_be_wide=len(own.shape) <= 2
        )

    return by_room(run, changes)


def by_room(run: Callable[[Any, Changes], tuple[Outcome, Each]], changes: Changes) -> tuple[Outcome, Each]:
    """Run points with few changes apart from those with many, each with room for just a few more.

    `run` gets some points and their changes, and returns their arrays and their (changes, points) arrays.
    """
    places, used = len(changes.shape), changes.shape >= 0
    order, count = np.argsort(~used, axis=0, kind="stable"), used.sum(0)
    room = np.array([2, 4, 8, 32, 32 + places])[np.searchsorted([2, 4, 8, 32], count)]
    # Each shape takes seconds to compile, which only many points repay.
    for few in (0, 1):
        room[count == few] = few if (count == few).sum() >= 4 * WIDE else 2
    room[room == 4] = 4 if (room == 4).sum() >= NARROW * NARROW else 8
    outcomes, members = [], [np.flatnonzero(room == size) for size in np.unique(room)]
    for which in members:
        size = room[which[0]]
        own = (np.take_along_axis(array[:, which], order[:size, which], 0) for array in changes)
        spare = Changes.none(len(which), max(size - places, 0))
        outcome, each = run(
            which if len(members) > 1 else slice(None), Changes(*map(np.vstack, zip(own, spare, strict=True)))
        )
        back = np.argsort(order[:, which], axis=0).clip(max=size)
        each = jax.tree.map(
            lambda a, back=back: np.take_along_axis(np.pad(a, ((0, 1), (0, 0))), back, 0), each
        )
        outcomes.append((outcome, each))
    if len(members) == 1:
        return outcomes[0]
    joined = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *outcomes)
    return take_points(joined, np.argsort(np.concatenate(members)))


class Cleaned(NamedTuple):
    """A pattern's readings less their mean, with spikes pulled in."""

    live: Array
    columns: Array  # (readings, 1 + changes, points) the values, then the changes' terms
    center: Array
    least: Array  # the least standard deviation that the noise is taken to have
    jitter: Array
    latest: Array


def cleaned(precision: Array, time: Array, pattern: Pattern, changes: Changes) -> Cleaned:
    """Judge spikes on the residuals of a plain least-squares fit, where the weather does not hide them."""
    live = (jnp.arange(len(pattern.epochs)) < pattern.count)[:, None] * 1.0
    terms, center = pattern.terms * live, (pattern.values * live).sum(0) / jnp.maximum(pattern.count, 1)
    values = (pattern.values - center) * live
    hat = invert(terms.T @ terms + jnp.diag(precision)) @ terms.T
    shapes = changes.terms(time, time[pattern.epochs]) * live[..., None]
    spare = shapes - jnp.tensordot(terms, jnp.tensordot(hat, shapes, 1), 1)
    inverse = invert(
        (spare[:, :, None] * shapes[:, None]).sum(0) + unused_places(changes, (shapes**2).sum(0))
    )
    least = jnp.sqrt(_least_variance(values, center, live))
    # A gross spike would spoil that fit too, so the values themselves are judged first.
    first = values - excess(departures(values, pattern.count), jnp.maximum(jitter(values, live), least))
    sizes = (inverse * (spare * first[:, None]).sum(0)).sum(1)
    plain = values - terms @ (hat @ first)
    residuals = plain - (spare * sizes).sum(1)
    departure, scale = departures(residuals, pattern.count), jnp.maximum(jitter(residuals, live), least)
    # Where a product has been smoothed, the fit brings in spikes of the weather's own.
    own, fitted = ((jnp.abs(jnp.diff(a, 3, axis=0)) * live[3:]).sum(0) for a in (values, plain))
    tamed = jnp.where(fitted > 1.25 * own, first, values - excess(departure, scale))
    columns = jnp.concatenate([tamed[:, None], shapes], axis=1)
    last = jax.lax.dynamic_slice_in_dim(residuals, pattern.count - NEIGHBOURS - 1, NEIGHBOURS + 1)
    return Cleaned(live[:, 0], columns, center, least, scale, last[-1] - median_of_five(*last))


def unused_places(changes: Changes, squares: Array) -> Array:
    """Return a diagonal that keeps the changes' equations solvable, given their terms' sums of squares."""
    return jnp.eye(len(squares))[..., None] * ((changes.shape < 0) + 1e-12 * squares + 1e-30)


def _products(left: Array, right: Array) -> Array:
    """Sum outer products of (rows, settings, columns, points) arrays. XLA is slow at the plain reduction."""

    def add(total: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        return total + pair[0][:, :, None] * pair[1][:, None], None

    settings, columns, points = left.shape[1:]
    if columns == 1:
        return (left * right).sum(0)[:, None]
    return jax.lax.scan(add, jnp.zeros((settings, columns, columns, points)), (left, right), unroll=4)[0]


def _least_variance(values: Array, center: Array, live: Array) -> Array:
    """Noise is never taken as less than the rounding of the readings, or of the arithmetic."""
    bends = jnp.abs(jnp.diff(values, 2, axis=0)) * live[2:]
    resolution = jnp.where(bends > 1e-9 * bends.max(0), bends, bends.max(0)).min(0)
    # One step in a flat series makes two such bends, and says nothing about rounding.
    resolution *= (bends > resolution / 2).sum(0) >= CONFIRMING_READINGS
    return resolution**2 / 12 + 1e-13 * (values**2).mean(0) + 1e-24 * center**2 + 1e-60


@kernel
def _regress(
    bank: Bank, precision: Array, time: Array, pattern: Pattern, changes: Changes
) -> tuple[Posterior, Sizes]:
    data = cleaned(precision, time, pattern, changes)
    (readings, columns, points), size = data.columns.shape, len(precision)
    memories, settings = len(bank.memories), len(bank.log_weights)
    filtering, last_covariance = gains(bank.memories, bank.variances, time[pattern.epochs], data.live)

    def add(number: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        own_gains, values = jax.tree.map(lambda array: array[number], chunks)
        state, white = whiten(own_gains, values, carry[0])
        own = white[..., size:].reshape(CHUNK, settings, columns, points)
        cross = jnp.einsum("rki,rkj->kij", white[..., :size], white)
        return state, carry[1] + cross, carry[2] + _products(own, own)

    both = jnp.concatenate([pattern.terms, data.columns.reshape(readings, -1)], axis=1)
    chunks = jax.tree.map(lambda a: a.reshape(-1, CHUNK, *a.shape[1:]), (filtering, both))
    shapes = (
        (memories, settings, both.shape[1]),
        (settings, size, both.shape[1]),
        (settings, columns, columns, points),
    )
    state, cross, squares = jax.lax.fori_loop(
        0, -(-pattern.count // CHUNK), add, tuple(map(jnp.zeros, shapes))
    )

    # Integrate out the coefficients, and then the changes' sizes.
    inverse, log_volume = sweep(cross[..., :size].transpose(1, 2, 0) + jnp.diag(precision)[..., None])
    inverse = inverse.transpose(2, 0, 1)
    solutions = (inverse @ cross[..., size:]).reshape(settings, size, columns, points)
    moments = cross[..., size:].reshape(solutions.shape)
    left = (squares - _products(moments.swapaxes(0, 1), solutions.swapaxes(0, 1))).transpose(1, 2, 0, 3)
    unused = unused_places(changes, jnp.einsum("kccp->cp", squares[:1, 1:, 1:]))[:, :, None]
    size_covariance, log_size_volume = sweep(left[1:, 1:] + unused)
    sizes = (size_covariance * left[0, 1:]).sum(1)
    free = jnp.maximum(pattern.count - 2 - (changes.shape >= 0).sum(0), 1)
    least = data.least**2
    variance = jnp.maximum((left[0, 0] - (sizes * left[0, 1:]).sum(0)) / free, least)
    log_scale = jnp.log(jnp.where(data.live[:, None] > 0, filtering.weight, 1)).sum(0)
    likelihood = (log_scale - log_volume / 2)[:, None] - (log_size_volume + free * jnp.log(variance)) / 2
    weights = jax.nn.softmax(likelihood + bank.log_weights[:, None], axis=0)

    # Each column's fit, as a state: (settings, state, columns, points).
    through = state[..., :size].transpose(1, 0, 2)
    lift = jnp.concatenate(
        [jnp.broadcast_to(jnp.eye(size + 3, size), (settings, size + 3, size)), -through], 1
    )
    fits = (
        (lift @ solutions.reshape(settings, size, -1)).at[:, -memories:].add(state[..., size:].swapaxes(0, 1))
    )
    fits = fits.reshape(settings, -1, columns, points)
    moves = (-fits[:, :, 1:]).at[:, size : size + 3].set(changes.polynomials(time))
    means = fits[:, :, 0] + (moves * sizes.swapaxes(0, 1)[:, None]).sum(2)

    # Average over the bank, with the noise's size drawn toward that of the other points.
    own = (weights * variance).sum(0)
    error = 2 / free
    pull = error / (error + bank.spread)
    shrinkage = jnp.exp(
        jnp.clip(pull * (bank.typical - jnp.log(own)), -SPIKE * error**0.5, SPIKE * error**0.5)
    )
    shares = weights * variance * shrinkage
    mean = (weights[:, None] * means).sum(0)
    within = (
        (lift @ inverse @ lift.swapaxes(1, 2))
        .at[:, -memories:, -memories:]
        .add(last_covariance.transpose(2, 0, 1))
    )
    size_covariance = size_covariance * shares
    left_factor = jnp.concatenate([(means - mean)[:, :, None], moves], axis=2)
    right_factor = (moves[:, :, None] * size_covariance.transpose(2, 0, 1, 3)[:, None]).sum(3)
    right_factor = jnp.concatenate([left_factor[:, :, :1] * weights[:, None, None], right_factor], axis=2)
    covariance = jnp.tensordot(within, shares, (0, 0)) + jnp.einsum(
        "kicp,kjcp->ijp", left_factor, right_factor
    )
    mean_sizes = (weights * sizes).sum(1)
    size_variance = jnp.einsum("cckp->cp", size_covariance) + (
        weights * (sizes - mean_sizes[:, None]) ** 2
    ).sum(1)
    posterior = Posterior(
        likelihood=likelihood,
        evidence=jax.nn.logsumexp(likelihood + bank.log_weights[:, None], axis=0),
        mean=mean.at[0].add(data.center),
        covariance=covariance,
        noise=bank.variances @ shares,
        variance=own * shrinkage,
        own_variance=own,
        degrees_of_freedom=2 / (error * (1 - pull)),
        setting=weights.argmax(0),
        jitter=data.jitter,
        latest=data.latest,
    )
    return posterior, Sizes(mean_sizes, jnp.sqrt(size_variance))
