"""What one point's own series says about its coefficients, under Student-t noise with AR(1) memory.

The coefficients' likelihood is summarized by its peak and its width (Lange, Little and Taylor, JASA 1989, 84,
881). The memory, summed over a grid, sets the width alone: a fit to whitened series would find only the
fast part of a slow thermal response, and leave the rest in the series.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.core.linalg import gram, invert, multiply

CORRELATIONS = np.array([-0.3, -0.15, 0.0, 0.15, 0.3, 0.45, 0.6, 0.72, 0.82, 0.9, 0.96, 0.99])
FREEDOM = 4
REWEIGHTINGS = 12
# Keeps duplicated drivers, and columns of zeros, solvable.
JITTER = 1e-9


class Evidence(NamedTuple):
    """This is what each point's series says about its coefficients. Points are the last axis."""

    estimate: Array  # (features, points)
    variance: Array  # (features, points)
    likelihood: Array  # (correlations, points) the logarithm, with everything else integrated out
    correlation: Array  # its posterior mean
    noise: Array  # the standard deviation of the residuals
    weights: Array  # (epochs, points), small at outliers and zero in gaps


def student_weights(squares: Array) -> Array:
    """Return the expected precisions of standardized residuals with these squares."""
    return (FREEDOM + 1) / (FREEDOM + squares)


@jax.jit
def regress(features: Array, y: Array, mask: Array, prior: Array) -> Evidence:
    """Regress (epochs, points) on shared (epochs, features), given a log `prior` over `CORRELATIONS`."""
    count, used = mask.sum(0), (features != 0).any(0).sum()
    free, jitter = jnp.maximum(count - used, 3), JITTER * jnp.eye(features.shape[1])[..., None]

    def solve(weights: Array) -> tuple[Array, Array]:
        inverse = invert(gram(features, weights) + jitter)
        return multiply(inverse, features.T @ (weights * y)), inverse

    def reweight(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        squares = (y - features @ carry[0]) ** 2
        weights = student_weights(squares / carry[1]) * mask
        return solve(weights)[0], (weights * squares).sum(0) / free + 1e-24, weights

    plain, inverse = solve(mask)
    first = (mask * (y - features @ plain) ** 2).sum(0) / free + 1e-24
    estimate, scale, weights = jax.lax.fori_loop(0, REWEIGHTINGS, reweight, (plain, first, mask))

    # Huber's sandwich gives the gain over least squares, whether or not the tails are really Student's.
    squares = mask * (y - features @ estimate) ** 2
    slope = (weights * (1 - 2 * weights * squares / scale / (FREEDOM + 1))).sum(0) / count
    gain = (weights**2 * squares).sum(0) / free / slope**2 / first

    likelihood, noise = _memory(features, y, mask, free)
    chance = jax.nn.softmax(likelihood + prior[:, None], axis=0)
    spread = _spread(jnp.tensordot(features, inverse, 1) * mask[:, None])
    variance = gain * ((chance * noise)[:, None] * spread).sum(0)
    return Evidence(estimate, variance, likelihood, CORRELATIONS @ chance, jnp.sqrt(first), weights)


def _memory(features: Array, y: Array, mask: Array, free: Array) -> tuple[Array, Array]:
    """Return the (correlations, points) restricted log likelihoods and expected noise variances."""
    index = jnp.arange(len(y))
    latest = jax.lax.cummax(jnp.where(mask.T > 0, index, -1), axis=1)
    previous = jnp.concatenate([jnp.full_like(latest[:, :1], -1), latest[:, :-1]], axis=1)
    # (points, epochs, features + 1) rows, and the observed rows before them.
    now = jnp.concatenate([jnp.broadcast_to(features, (y.shape[1], *features.shape)), y.T[..., None]], axis=2)
    before, gap = jnp.take_along_axis(now, previous.clip(0)[..., None], axis=1, mode="clip"), index - previous

    def whitened(rho: Array) -> tuple[Array, Array]:
        memory = jnp.where(gap % 2 == 1, jnp.sign(rho), 1) * jnp.exp(gap * jnp.log(jnp.abs(rho) + 1e-30))
        memory = memory * (previous >= 0) * mask.T
        rows = (now - memory[..., None] * before) * (mask.T / jnp.sqrt(1 - memory**2))[..., None]
        pivots = _pivots((rows.swapaxes(1, 2) @ rows).transpose(1, 2, 0))
        volume = jnp.log(1 - memory**2).sum(1) + jnp.log(pivots[:-1]).sum(0)
        return -0.5 * (free * jnp.log(pivots[-1]) + volume), pivots[-1] / (free - 2)

    return jax.lax.map(whitened, CORRELATIONS)


def _spread(contrasts: Array) -> Array:
    """Return the (correlations, features, points) variances of contrasts of unit noise.

    The contrasts are (epochs, features, points).
    """

    def advance(carry: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
        past = CORRELATIONS[:, None, None] * carry[0]
        return (past + row, carry[1] + row * (row + 2 * past)), None

    start = jnp.zeros((len(CORRELATIONS), *contrasts.shape[1:]))
    return jax.lax.scan(advance, (start, start), contrasts)[0][1]


def _pivots(matrix: Array) -> Array:
    """Return the pivots of Gaussian elimination. The last is the last column's residual sum of squares."""

    def eliminate(left: Array, k: Array) -> tuple[Array, Array]:
        pivot = jnp.maximum(left[k, k], 1e-12)
        return left - left[k][:, None] * left[k] / pivot, pivot

    return jax.lax.scan(eliminate, matrix, jnp.arange(len(matrix)))[1]


def pooled_prior(likelihood: np.ndarray) -> np.ndarray:
    """Return the log prior of a point's correlation, given (correlations, points) likelihoods of the others.

    The points' correlations are normal, with a centre and a spread that are summed over.
    """
    centre, spread = (a.ravel()[:, None] for a in np.meshgrid(np.linspace(-0.1, 1, 23), [0.08, 0.15, 0.3]))
    priors = np.exp(-0.5 * ((CORRELATIONS - centre) / spread) ** 2) * np.gradient(CORRELATIONS)
    priors /= priors.sum(1, keepdims=True)
    support = np.log(priors @ np.exp(likelihood - likelihood.max(0)) + 1e-300).sum(1)
    support -= 0.5 * ((centre[:, 0] - 0.2) / 0.3) ** 2
    mixed = np.exp(support - support.max()) @ priors
    # A little is left for a point that is unlike the others.
    return np.log(mixed / mixed.sum() + 1e-3 * np.gradient(CORRELATIONS))
