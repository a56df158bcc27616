"""The posterior of a Gaussian process at given hyperparameters (Rasmussen and Williams 2006, 2.7 and 5.4)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxnorm.core.arrays import Array, Block
from jaxnorm.normalizers.gpr.grid import Choice, KernelGrid, Solutions
from jaxnorm.normalizers.gpr.kernels import Family, KernelShape, each_point

# From this many points on, decomposing every length scale is cheaper than solving for each point.
MANY_POINTS = 256


class ProcessPosterior(NamedTuple):
    """This is each point's posterior. Points are the last axis."""

    weights: Array  # (inducing, points) of the kernel at each inducing point
    coefficients: Array  # (terms, points) the constant, and the trend
    squares: Array  # the generalized residual sum of squares
    log_determinant: Array  # of I + K / ratio
    heldout: Array  # (epochs, points) leave-one-out residuals


def condition(grid: KernelGrid, choice: Choice, block: Block) -> ProcessPosterior:
    """Return each point's posterior.

    The constant and the trend are estimated with it, also when leaving one out.
    """
    inducing = grid.inducing
    if block.complete and block.y.shape[1] >= MANY_POINTS and len(set(grid.nodes.length)) == len(grid.ratios):
        return _from_tables(grid.fine, choice, block.y)
    return _one_by_one(
        grid.family, inducing.inputs, inducing.weights, grid.terms, choice, block.y, block.mask
    )


@partial(jax.jit, static_argnames="family")
def variance(
    family: Family,
    inducing: Array,
    drivers: Array,
    terms: Array,
    new: Array,
    points: tuple[KernelShape, Array, Array],
) -> Array:
    """Return the (new epochs, points) variance of an observation less its trend, over the noise variance.

    `points` holds each one's kernel, noise ratio and (points, epochs) mask.
    """

    def one(point: tuple[KernelShape, Array, Array]) -> Array:
        shape, ratio, mask = point
        root = _root(family, shape, inducing)
        old, ahead = (
            solve_triangular(root, family.matrix(shape, inducing, x), lower=True) for x in (drivers, new)
        )
        factor = _ridge(jnp.vstack([old, terms.T]) * mask, len(inducing), ratio)
        level = jnp.zeros((terms.shape[1], len(new))).at[0].set(1)
        unsure = solve_triangular(factor, jnp.vstack([ahead, level]), lower=True)
        prior = jax.vmap(lambda x: family.matrix(shape, x[None], x[None])[0, 0])(new)
        return 1 + (unsure**2).sum(0) + jnp.maximum(prior - (ahead**2).sum(0), 0) / ratio

    return each_point(one, points).T


def _root(family: Family, shape: KernelShape, inducing: Array) -> Array:
    matrix = family.matrix(shape, inducing, inducing)
    return jnp.linalg.cholesky(
        matrix + 1e-15 * jnp.trace(matrix) * jnp.eye(len(inducing)), symmetrize_input=False
    )


def _ridge(features: Array, penalized: int, ratio: Array) -> Array:
    penalty = jnp.diag(ratio * (jnp.arange(len(features)) < penalized))
    return jnp.linalg.cholesky(features @ features.T + penalty, symmetrize_input=False)


@partial(jax.jit, static_argnames="family")
def _one_by_one(
    family: Family, inducing: Array, weights: Array, terms: Array, choice: Choice, y: Array, mask: Array
) -> ProcessPosterior:
    """Condition each point by ridge regression on a square root of its kernel."""
    size = len(inducing)

    def one(point: tuple[KernelShape, Array, Array, Array]) -> ProcessPosterior:
        shape, ratio, y, mask = point
        root = _root(family, shape, inducing)
        features = jnp.vstack([(weights @ root).T, terms.T]) * mask
        factor = _ridge(features, size, ratio)
        whitened = solve_triangular(factor, features, lower=True)
        solution = solve_triangular(factor, whitened @ y, lower=True, trans=1)
        residuals = y * mask - solution @ features
        return ProcessPosterior(
            solve_triangular(root, solution[:size], lower=True, trans=1),
            solution[size:],
            residuals @ residuals + ratio * solution[:size] @ solution[:size],
            jnp.log(jnp.diagonal(factor)[:size] ** 2 / ratio).sum(),
            residuals / jnp.maximum(1 - (whitened**2).sum(0), 1e-14),
        )

    points = choice.shape, choice.ratio, y.T, jnp.broadcast_to(mask, y.shape).T
    return jax.tree.map(jnp.transpose, each_point(one, points))


@jax.jit
def _from_tables(tables: Solutions, choice: Choice, y: Array) -> ProcessPosterior:
    """Condition series without gaps, using the eigenvectors at each point's length scale."""
    terms, basis = len(tables.to_terms), tables.basis
    z = y.T @ basis

    def one(point: tuple[Array, Array, Array]) -> tuple[Array, ...]:
        step, ratio, z = point
        vectors, inverse = tables.vectors[step], 1 / (tables.values[step] + ratio)
        turned = (vectors @ z) * inverse
        return turned, turned @ vectors, (1 - ratio * inverse) @ tables.loadings[step]

    step, ratio = choice.step, choice.ratio[:, None]
    turned, dual, leverage = each_point(one, (step, choice.ratio, z[:, terms:]))
    residuals = y - basis @ jnp.hstack([z[:, :terms], z[:, terms:] - ratio * dual]).T
    return ProcessPosterior(
        (dual @ tables.to_inducing).T,
        (z @ tables.to_terms.T - jnp.einsum("pk,pkt->pt", turned, tables.effects[step])).T,
        (residuals * y).sum(0),
        _log_product(1 + tables.whole[step] / ratio),
        residuals / jnp.maximum(1 - (basis[:, :terms] ** 2).sum(1, keepdims=True) - leverage.T, 1e-14),
    )


def _log_product(factors: Array) -> Array:
    """Return the logarithm of each row's product.

    Logarithms are slow, and sixteen factors cannot overflow.
    """
    padded = jnp.pad(factors, ((0, 0), (0, -factors.shape[1] % 16)), constant_values=1)
    return jnp.log(padded.reshape(len(factors), -1, 16).prod(2)).sum(1)
