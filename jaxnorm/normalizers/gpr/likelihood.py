"""The marginal likelihood of many series under one kernel, at its best noise level.

With y ~ N(Hb, s²(I + K/r)), the coefficients b and the noise variance s² have closed forms. What remains to
minimize is the cost q·|I + K/r|^(1/n), where q is the generalized residual sum of squares: a monotone
function of the likelihood that needs no logarithm. It is tabulated over the ratio r and interpolated.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.normalizers.gpr.kernels import each_point

_QUARTIC = np.linalg.inv(np.vander(np.arange(-2.0, 3), increasing=True))


def pick(values: Array, row: Array) -> Array:
    """Return each column's value in its own row, or in the nearest one that exists."""
    return jnp.take_along_axis(values, jnp.clip(row, 0, len(values) - 1)[None].astype(int), 0, mode="clip")[0]


def interpolated_minimum(values: Array, lowest: Array = 0.0) -> tuple[Array, Array]:
    """Return the position, from `lowest` on, and the value of each equally spaced column's minimum."""
    last = len(values) - 1
    index = jnp.arange(last + 1.0).reshape((-1,) + (1,) * (values.ndim - 1))
    allowed = jnp.where(index >= lowest, values, jnp.inf)
    # Two plain reductions are several times faster than `argmin`.
    best = jnp.where(allowed == allowed.min(0), index, last).min(0)
    middle = jnp.clip(best, 2, last - 2)
    near = [pick(values, middle + k) for k in range(-2, 3)]
    c = [sum(weight * value for weight, value in zip(row, near, strict=True)) for row in _QUARTIC]
    low, high = jnp.maximum(best - 1, lowest) - middle, jnp.minimum(best + 1, last) - middle

    def newton(_: Array, x: Array) -> Array:
        slope = c[1] + x * (2 * c[2] + x * (3 * c[3] + x * 4 * c[4]))
        curvature = 2 * c[2] + x * (6 * c[3] + x * 12 * c[4])
        return jnp.clip(x - slope / jnp.maximum(curvature, 2 * jnp.abs(slope) + 1e-300), low, high)

    x = jax.lax.fori_loop(0, 5, newton, best - middle)
    return middle + x, c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * c[4])))


@jax.jit
def complete_profile(
    basis: Array, vectors: Array, shrinkage: Array, volume: Array, lowest: Array, y: Array
) -> tuple[Array, Array]:
    """Return the (kernels, points) best positions on the grid of ratios, and costs, for series without gaps.

    Args:
        basis: (epochs, terms + size) orthonormal; spans H first, then every kernel.
        vectors: (kernels, size, size) eigenvectors, in rows, of each kernel with H projected out.
        shrinkage: (kernels, ratios, size) r / (eigenvalue + r).
        volume: (kernels, ratios) |I + K/r|^(1/n).
        lowest: (kernels,) the noise floor, as a position on the grid.
        y: (epochs, points).
    """
    z = basis.T @ y
    rest = jnp.maximum((y**2).sum(0) - (z**2).sum(0), 1e-20)
    z = z[-vectors.shape[1] :]

    def profile(kernel: tuple[Array, ...]) -> tuple[Array, Array]:
        vectors, shrinkage, volume, lowest = kernel
        return interpolated_minimum((shrinkage @ (vectors @ z) ** 2 + rest) * volume[:, None], lowest)

    return jax.lax.map(profile, (vectors, shrinkage, volume, lowest))


@jax.jit
def gap_moments(weights: Array, terms: Array, y: Array, mask: Array) -> tuple[Array, Array, Array]:
    """Return each point's W'W, W'[H y] and [H y]'[H y] over its observed epochs, with points first."""
    size = weights.shape[1]

    def one(point: tuple[Array, Array]) -> Array:
        columns = jnp.column_stack([weights, terms, point[0]]) * point[1][:, None]
        return columns.T @ columns

    products = each_point(one, (y.T, mask.T))
    return products[:, :size, :size], products[:, :size, size:], products[:, size:, size:]


@jax.jit
def gap_profile(
    factor: Array, ratios: Array, lowest: Array, moments: tuple[Array, Array, Array], which: Array
) -> Array:
    """Do as `complete_profile` does, for some series with gaps and one kernel W F F' W'.

    The `factor` F' is (rank, inducing).

    Each point's F'W'WF is made tridiagonal, so that a further ratio costs one recurrence.
    """
    gram, cross, squares = (moment[which] for moment in moments)
    squares = squares.transpose(1, 2, 0)
    size, ratios = len(squares), ratios[:, None]
    pairs = [(i, j) for i in range(size) for j in range(i, size)]

    def eliminate(carry: tuple[Array, ...], row: tuple[Array, ...]) -> tuple[tuple[Array, ...], None]:
        (pull, before, solved, sums, root), (diagonal, link, right) = carry, row
        pivot = jnp.maximum(diagonal + ratios - pull * before, ratios)
        solved, inverse = [b - pull * c for b, c in zip(right, solved, strict=True)], 1 / pivot
        sums = [total - solved[i] * solved[j] * inverse for total, (i, j) in zip(sums, pairs, strict=True)]
        # The determinant itself would overflow.
        return (link * inverse, link, solved, sums, root * jnp.sqrt(jnp.sqrt(pivot * (1 / ratios)))), None

    half = jnp.concatenate([gram @ factor.T, cross], axis=2)
    reduced = jnp.tensordot(factor, half.transpose(1, 2, 0), 1)
    rows = _tridiagonal(reduced[:, :-size], reduced[:, -size:])
    zero = jnp.zeros((len(ratios), len(which)))
    carry = zero, zero[0], [zero] * size, [zero + squares[pair] for pair in pairs], zero + 1
    *_, sums, root = jax.lax.scan(eliminate, carry, rows)[0]
    left = dict(zip(pairs, sums, strict=True))
    for k in range(size - 1):
        pivot = jnp.maximum(left[k, k], 1e-14 * squares[k, k])
        left = {(i, j): value - left[k, i] * left[k, j] / pivot for (i, j), value in left.items() if i > k}
    costs = jnp.maximum(left[size - 1, size - 1], 1e-20) * jnp.exp(jnp.log(root) * (4 / squares[0, 0]))
    return jnp.stack(interpolated_minimum(costs, lowest))


def _tridiagonal(matrix: Array, right: Array) -> tuple[Array, ...]:
    """Return the diagonal and the links of Q'AQ, and Q'b.

    Q is made of Householder reflections, and A is (size, size, points).
    """
    size = len(matrix)
    index = jnp.arange(size)[:, None]

    # A reflection is applied one step after it is found, or the compiler would find it anew for each entry.
    def reflect(carry: tuple[Array, ...], k: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        matrix, right, normal, image = carry
        matrix = matrix - normal[:, None] * image - image[:, None] * normal
        right = right - normal[:, None] * (normal[:, None] * right).sum(0)
        tail = jnp.where(index > k, matrix[k], 0)
        link = -jnp.copysign(jnp.sqrt((tail**2).sum(0)), tail[jnp.minimum(k + 1, size - 1)])
        normal = tail - link * (index == k + 1)
        normal = normal * jnp.sqrt(2 / jnp.maximum((normal**2).sum(0), 1e-280))
        image = (matrix * normal[:, None]).sum(0)
        image = image - 0.5 * (image * normal).sum(0) * normal
        return (matrix, right, normal, image), (matrix[k, k], link, right[k])

    steps = size if size <= 16 else size // 2
    zero = jnp.zeros(matrix.shape[1:])
    (matrix, right, normal, image), rows = jax.lax.scan(
        reflect, (matrix, right, zero, zero), jnp.arange(steps)
    )
    if steps == size:
        return rows
    # The finished half takes no further part.
    (matrix, right, _, _), _ = reflect((matrix, right, normal, image), steps)
    return tuple(
        map(jnp.concatenate, zip(rows, _tridiagonal(matrix[steps:, steps:], right[steps:]), strict=True))
    )
