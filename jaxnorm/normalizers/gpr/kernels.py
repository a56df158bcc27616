"""Covariance functions of the drivers, each point with its own kind, length scale and shape."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from tinygp import kernels, transforms

from jaxnorm.core.arrays import Array

NAMES = ("squared_exponential", "exponential", "rational_quadratic")


class Shape(NamedTuple):
    """One kernel of unit amplitude, or an array of them."""

    kind: Array  # position in the family
    length: Array
    alpha: Array  # used by the rational quadratic alone


class Family:
    """The kernels to choose from: some of `NAMES`, or one tinygp kernel. Hashable, so static under `jit`."""

    def __init__(self, *members: Any) -> None:
        self.members = members
        leaves, structure = jax.tree.flatten(members)
        self._key = (
            structure,
            tuple(repr(leaf.tolist()) if hasattr(leaf, "tolist") else leaf for leaf in leaves),
        )

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._key == other._key

    def matrix(self, shape: Shape, left: Array, right: Array) -> Array:
        """The covariances of one kernel between two sets of (rows, drivers) inputs."""
        branches = [lambda m=m: build(m, shape.length, shape.alpha)(left, right) for m in self.members]
        return jax.lax.switch(shape.kind, branches)


class RationalQuadratic(kernels.RationalQuadratic):
    """tinygp's kernel, without the digits that a plain power loses when alpha is large."""

    def evaluate(self, X1: Array, X2: Array) -> Array:
        alpha: Array = self.alpha
        square = self.distance.squared_distance(X1, X2) / self.scale**2
        return jnp.exp(-alpha * jnp.log1p(0.5 * square / alpha))


def build(member: Any, length: Array, alpha: Array) -> kernels.Kernel:
    """The tinygp kernel, on Euclidean distance. A user's own kernel sees inputs divided by `length`."""
    if isinstance(member, kernels.quasisep.Quasisep):  # these take one driver, as a scalar
        return transforms.Transform(lambda x: x[0] / length, member)
    if not isinstance(member, str):
        return transforms.Linear(1 / length, member)
    if member == "rational_quadratic":
        return RationalQuadratic(length, kernels.L2Distance(), alpha)
    return (kernels.Exp if member == "exponential" else kernels.ExpSquared)(length, kernels.L2Distance())


def each_point(function: Callable[[Any], Any], points: Any) -> Any:
    """`function` over the first axis. A CPU takes one at a time: batched LAPACK calls can hang there."""
    return jax.lax.map(function, points, batch_size=None if jax.default_backend() == "cpu" else 256)


@partial(jax.jit, static_argnames="family")
def matrices(family: Family, shapes: Shape, left: Array, right: Array) -> Array:
    """(shapes, rows, rows) covariances."""
    return each_point(lambda shape: family.matrix(shape, left, right), shapes)


def expansion(family: Family, shapes: Shape, weights: Array, knots: Array, drivers: Array) -> Array:
    """(epochs, points) sums over knots of weight x (kernel - 1), for (knots, points) weights.

    Taking the one out first leaves float32 some digits when the length scale is long.
    """
    square = ((knots[:, None] - drivers) ** 2).sum(-1)
    branches = [partial(_excess, member, square, knots, drivers) for member in family.members]
    return each_point(lambda p: p[1] @ jax.lax.switch(p[0].kind, branches, p[0]), (shapes, weights.T)).T


def _excess(member: Any, square: Array, left: Array, right: Array, shape: Shape) -> Array:
    if not isinstance(member, str):
        return build(member, shape.length, shape.alpha)(left, right) - 1
    if member == "exponential":
        # The square root has no derivative at zero.
        exponent = jnp.sqrt(jnp.maximum(square, 1e-36)) * (-1 / shape.length)
    elif member == "rational_quadratic":
        exponent = -shape.alpha * jnp.log1p(square * (0.5 / shape.alpha / shape.length**2))
    else:
        exponent = square * (-0.5 / shape.length**2)
    return jnp.exp(exponent) - 1 if exponent.dtype == jnp.float64 else jnp.expm1(exponent)
