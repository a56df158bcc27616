"""Predict each fold in time from the others, with a response that the fold had no part in choosing."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array, Design
from jaxnorm.core.folds import FOLDS, fold_indicators
from jaxnorm.core.linalg import invert
from jaxnorm.noise.patterns import Pattern, Regressors, map_patterns
from jaxnorm.normalizers.auto.response import FoldResponses, Response


def fold_regressors(
    folds: FoldResponses, design: Design, scores: np.ndarray | None = None, trend: bool = True
) -> Regressors:
    """Lay each fold's regressors side by side, each followed by a mark on the fold's own epochs."""
    each = [Response(folds.terms, basis).regressors(design, scores, trend) for basis in folds.bases]
    marks = fold_indicators(len(design.time))[:, None, :, None] * np.ones((len(each[0].terms), 1, 1))
    terms = np.concatenate(
        [part for own, mark in zip(each, marks, strict=True) for part in (own.terms, mark)], axis=2
    )
    return each[0]._replace(terms=terms)


def heldout_predictions(regressors: Regressors, values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Return (epochs, points) predictions from `fold_regressors`, which are zero in gaps."""
    return map_patterns(partial(_predict, regressors.precision), regressors, values, group, None)[
        : len(values)
    ]


@jax.jit
def _predict(precision: Array, time: Array, pattern: Pattern, _: None) -> Array:
    live = (jnp.arange(len(time)) < pattern.count)[:, None]
    columns = (pattern.terms * live).reshape(len(time), FOLDS, -1).swapaxes(0, 1)
    training, tested = columns[..., :-1] * (1 - columns[..., -1:]), columns[..., :-1] * columns[..., -1:]
    center = pattern.values[0]
    inverse = invert((training.swapaxes(1, 2) @ training + jnp.diag(precision)).transpose(1, 2, 0))
    fits = inverse.transpose(2, 0, 1) @ (training.swapaxes(1, 2) @ (pattern.values - center))
    predicted = (jnp.einsum("fri,fip->rp", tested, fits) + center) * live
    return jnp.zeros_like(predicted).at[pattern.epochs].add(predicted)
