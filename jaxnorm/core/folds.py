"""Validation of least-squares fits in blocks of time, from sums that each block contributes."""

import jax
import jax.numpy as jnp

from jaxnorm.core.arrays import Array
from jaxnorm.core.linalg import gram

FOLDS = 5


def in_folds(array: Array) -> Array:
    """(epochs, columns) as (folds, epochs per fold, columns), filled up with zeros."""
    xp = array.__array_namespace__()
    return xp.pad(array, ((0, -len(array) % FOLDS), (0, 0))).reshape(FOLDS, -1, array.shape[1])


def fold_grams(features: Array, mask: Array) -> Array:
    """(size, size, folds, points or 1) values of X'X."""
    return jax.vmap(gram, out_axes=2)(in_folds(features), in_folds(mask))


def fold_moments(features: Array, y: Array) -> Array:
    """(size, folds, points) values of X'y."""
    return (in_folds(features).transpose(0, 2, 1) @ in_folds(y)).transpose(1, 0, 2)


def leave_out(sums: Array) -> Array:
    """Along the folds' axis: the sum over all folds, then the sum without each."""
    whole = sums.sum(-2, keepdims=True)
    return whole - jnp.concatenate([0 * whole, sums], axis=-2)


def fold_predictions(features: Array, coefficients: Array) -> Array:
    """(epochs, points) predictions, in each fold from its own (size, folds, points) coefficients."""
    predictions = in_folds(features) @ coefficients.transpose(1, 0, 2)
    return predictions.reshape(-1, coefficients.shape[-1])[: len(features)]
