"""What one point's own series says about its coefficients, under Student-t noise with AR(1) memory.

The noise level is integrated out exactly, the correlation over a grid, and the coefficients' likelihood is
summarized by its peak and its width. Lange, Little and Taylor, JASA 1989, 84, 881.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.numerics.arrays import Array
from jaxnorm.numerics.linalg import invert

CORRELATIONS = np.array([-0.3, -0.15, 0.0, 0.15, 0.3, 0.45, 0.6, 0.72, 0.82, 0.9, 0.96, 0.99])
FREEDOM = 4
REWEIGHTINGS = 12
# Keeps duplicated drivers, and columns of zeros, solvable.
JITTER = 1e-9


class Evidence(NamedTuple):
    """With points last."""

    estimate: Array  # (features, points)
    variance: Array  # (features, points)
    likelihood: Array  # (correlations, points) the logarithm, with everything else integrated out
    correlation: Array  # its posterior mean
    noise: Array  # the standard deviation of the residuals
    weights: Array  # (epochs, points), small at outliers and zero in gaps


def student_weights(squares: Array) -> Array:
    """The expected precisions of standardized residuals with these squares."""
    return (FREEDOM + 1) / (FREEDOM + squares)


@jax.jit
def regress(features: Array, y: Array, mask: Array, prior: Array) -> Evidence:
    """Regress (epochs, points) on shared (epochs, features), given a log `prior` over `CORRELATIONS`."""
    epochs, size = features.shape
    mask, index = jnp.broadcast_to(mask, y.shape), jnp.arange(epochs)[:, None]
    latest = jax.lax.cummax(jnp.where(mask > 0, index, -1), axis=0)
    previous = jnp.concatenate([jnp.full_like(latest[:1], -1), latest[:-1]])
    # (points, epochs, features + 1) rows, and the observed rows before them.
    now = jnp.concatenate([jnp.broadcast_to(features, (y.shape[1], epochs, size)), y.T[..., None]], axis=2)
    before = jnp.take_along_axis(now, previous.T.clip(0)[..., None], axis=1, mode="clip")
    count, used = mask.sum(0), (features != 0).any(0).sum()
    free = jnp.maximum(count - used, 3)

    def whiten(rho: Array) -> tuple[Array, Array]:
        gap = (index - previous).T
        memory = jnp.where(gap % 2 == 1, jnp.sign(rho), 1) * jnp.exp(gap * jnp.log(jnp.abs(rho) + 1e-30))
        memory = memory * (previous >= 0).T
        fresh = 1 - memory**2 * mask.T
        return (now - memory[..., None] * before) * (mask.T / jnp.sqrt(fresh))[..., None], fresh

    def solve(rows: Array, weights: Array) -> tuple[Array, Array, Array]:
        products = (rows.swapaxes(1, 2) @ (rows * weights[..., None])).transpose(1, 2, 0)
        matrix = products[:-1, :-1] + JITTER * jnp.eye(size)[..., None]
        inverse = invert(matrix)
        estimate = (inverse * products[:-1, -1]).sum(1)
        return estimate, matrix, inverse

    def residuals(rows: Array, estimate: Array) -> Array:
        return rows[..., -1] - (rows[..., :-1] @ estimate.T[..., None])[..., 0]

    def gaussian(rho: Array) -> tuple[Array, ...]:
        rows, fresh = whiten(rho)
        estimate, matrix, inverse = solve(rows, mask.T)
        squares = (residuals(rows, estimate) ** 2).sum(1) + 1e-24
        likelihood = -0.5 * (free * jnp.log(squares) + jnp.log(fresh).sum(1) + _log_determinant(matrix))
        return estimate, jnp.diagonal(inverse).T * squares / (free - 2), likelihood

    estimates, variances, likelihood = jax.lax.map(gaussian, CORRELATIONS)
    chance = jax.nn.softmax(likelihood + prior[:, None], axis=0)[:, None]
    mean, rho = (chance * estimates).sum(0), CORRELATIONS @ chance[:, 0]
    variance = (chance * (variances + (estimates - mean) ** 2)).sum(0)

    rows = whiten(rho[:, None])[0]
    first = (residuals(rows, mean) ** 2).sum(1) / free + 1e-24

    def reweight(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        estimate, scale, _ = carry
        squares = residuals(rows, estimate) ** 2
        weights = student_weights(squares / scale[:, None]) * mask.T
        return solve(rows, weights)[0], (weights * squares).sum(1) / free + 1e-24, weights

    estimate, scale, weights = jax.lax.fori_loop(0, REWEIGHTINGS, reweight, (mean, first, mask.T))
    # Huber's sandwich gives the gain over least squares, whether or not the tails are really Student's.
    squares = residuals(rows, estimate) ** 2
    slope = (weights * (1 - 2 * weights * squares / scale[:, None] / (FREEDOM + 1))).sum(1) / count
    gain = (weights**2 * squares).sum(1) / free / slope**2 / first
    return Evidence(estimate, variance * gain, likelihood, rho, jnp.sqrt(squares.sum(1) / free), weights.T)


def _log_determinant(matrix: Array) -> Array:
    def eliminate(left: Array, k: Array) -> tuple[Array, Array]:
        pivot = jnp.maximum(left[k, k], JITTER)
        return left - left[k][:, None] * left[k] / pivot, jnp.log(pivot)

    return jax.lax.scan(eliminate, matrix, jnp.arange(len(matrix)))[1].sum(0)


def pooled_prior(likelihood: np.ndarray) -> np.ndarray:
    """The log prior of a point's correlation, given (correlations, points) likelihoods of the others.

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
