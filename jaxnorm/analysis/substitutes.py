"""Stand in for a missing driver with what the other drivers and the season predict of it."""

from typing import NamedTuple

import numpy as np

from jaxnorm.analysis.faults import seasons
from jaxnorm.core.conditions import Conditions
from jaxnorm.core.folds import fold_indicators
from jaxnorm.noise.patterns import mask_numbers


class Substitute(NamedTuple):
    """One set of missing drivers."""

    epochs: np.ndarray  # at which just these are missing
    rehearsal: Conditions  # the fitted epochs as they would be without them, each predicted from other folds
    blind: bool  # whether there is neither another driver nor a known season


def substituted(
    conditions: Conditions, fitted: np.ndarray, first: int
) -> tuple[Conditions, list[Substitute]]:
    """Fill in the drivers from the epoch `first` on, as the `fitted` epochs teach."""
    lacking = first + np.flatnonzero(~conditions.known[first:])
    if not len(lacking):
        return conditions, []
    felt = np.concatenate([conditions.drivers[..., None], conditions.lagged], axis=2)
    center, scale = felt[fitted].mean(0), felt[fitted].std(0) + 1e-300
    scaled, season = (felt - center) / scale, seasons(conditions.time, conditions.time[fitted])
    present, substitutes = np.isfinite(conditions.drivers[lacking]), []
    number = mask_numbers(present.T)
    for pattern in range(number.max() + 1):
        rows, kept = lacking[number == pattern], present[np.argmax(number == pattern)]
        terms = np.column_stack([season, scaled[:, kept].reshape(len(season), -1)])
        target, rehearsal = scaled[:, ~kept].reshape(len(season), -1), felt[fitted]
        for train, test in [
            (fitted, rows),
            *((fitted[~fold], fitted[fold]) for fold in fold_indicators(len(fitted))),
        ]:
            # A prior of unit variance on each standardized term keeps nearly equal ones from cancelling.
            gram = terms[train].T @ terms[train] + np.eye(terms.shape[1])
            predicted = terms[test] @ np.linalg.solve(gram, terms[train].T @ target[train])
            predicted = center[~kept] + scale[~kept] * predicted.reshape(len(test), *center[~kept].shape)
            if test is rows:
                felt[np.ix_(rows, ~kept)] = predicted
            else:
                rehearsal[np.ix_(np.searchsorted(fitted, test), ~kept)] = predicted
        substitutes.append(Substitute(rows, _with(conditions.at(fitted), rehearsal), terms.shape[1] == 1))
    return _with(conditions, felt), substitutes


def _with(conditions: Conditions, felt: np.ndarray) -> Conditions:
    return conditions._replace(drivers=felt[..., 0], lagged=felt[..., 1:])
