"""Add changes to the fit one at a time, for as long as their Bayes factor passes the limit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.core.blocks import put_points, take_points
from jaxnorm.detection.onsets import Onsets, Question, likeliest_onsets
from jaxnorm.noise.bank import Bank
from jaxnorm.noise.changes import Changes, Shape
from jaxnorm.noise.patterns import Regressors
from jaxnorm.noise.regression import Posterior, Sizes, regress
from jaxnorm.settings import HINDSIGHT, SIMPLER

MOST_CHANGES = 32


class Explanation(NamedTuple):
    """Some points' fit with their changes, whose arrays are (changes, points)."""

    posterior: Posterior
    changes: Changes
    sizes: Sizes
    evidence: np.ndarray  # the log Bayes factor of each change

    def total(self, time: np.ndarray) -> np.ndarray:
        """Return the (epochs, points) sum of the changes."""
        return self.changes.total(time, self.sizes.size)


@dataclass(frozen=True)
class Readings:
    """Some points' values, NaN at the epochs to leave out, and the model to explain them with."""

    bank: Bank
    regressors: Regressors
    values: np.ndarray
    group: np.ndarray

    def take(self, which: np.ndarray) -> "Readings":
        """Return some of the points."""
        return Readings(self.bank, self.regressors, *take_points((self.values, self.group), which))

    def until(self, stop: np.ndarray | int) -> "Readings":
        """Leave out each point's epochs from `stop` on."""
        values = np.where(np.arange(len(self.values))[:, None] < stop, self.values, np.nan)
        return Readings(self.bank, self.regressors, values, self.group)

    def fit(self, changes: Changes | None = None, evidence: np.ndarray | None = None) -> Explanation:
        """Fit the model with these changes, or with none."""
        changes = changes or Changes.none(len(self.group))
        posterior, sizes = regress(self.bank, self.regressors, self.values, self.group, changes)
        return Explanation(
            posterior, changes, sizes, np.zeros(changes.shape.shape) if evidence is None else evidence
        )

    def residuals(self, fit: Explanation) -> np.ndarray:
        """Return the values less a fit's regressors and changes."""
        time, terms, precision = self.regressors
        left, coefficients = self.values - fit.total(time), fit.posterior.mean[: len(precision)]
        for group in np.unique(self.group):
            own = slice(None) if len(terms) == 1 else self.group == group
            left[:, own] -= terms[group] @ coefficients[:, own]
        return left

    def onsets(
        self,
        posterior: Posterior,
        changes: Changes,
        first: Array = 0,
        last: Array = np.inf,
        limit: Array = 0.0,
    ) -> Onsets:
        """Look for one more change than `changes`, under the likeliest noise of `posterior`."""
        question = Question(
            changes,
            posterior.setting,
            posterior.variance,
            *(np.full(len(self.group), a, float) for a in (first, last, limit)),
        )
        return likeliest_onsets(self.bank, self.regressors, self.values, self.group, question)


def search(
    readings: Readings,
    found: Explanation,
    limit: np.ndarray,
    first: np.ndarray,
    signal: np.ndarray | None = None,
) -> Explanation:
    """Add the changes that begin at or after each point's epoch `first` to a fit, which this may overwrite.

    Where a `signal` gives the epoch of an alarm, some change has to begin by then.
    """
    active, last = np.arange(len(limit)), np.full(len(limit), np.inf)
    while len(active) and len(found.evidence) < MOST_CHANGES:
        found, active = with_best_change(readings, found, active, limit, first, last)
    if signal is None:
        return refined(readings, found, limit, first, last, np.full(len(limit), -1))
    if len(lacking := np.flatnonzero(first_change(found.changes, first, signal) < 0)):
        found = with_best_change(readings, found, lacking, np.full(len(limit), -np.inf), first, signal)[0]
    return refined(readings, found, limit, first, signal, first_change(found.changes, first, signal))


def first_change(changes: Changes, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the place of each point's latest change that begins from `first` to `last`, or -1."""
    within = (changes.shape >= 0) & (changes.onset >= first) & (changes.onset <= last)
    return np.vstack([np.zeros(len(first)), within * (1 + changes.onset)]).argmax(0) - 1


def with_best_change(
    readings: Readings,
    found: Explanation,
    active: np.ndarray,
    limit: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
) -> tuple[Explanation, np.ndarray]:
    """Add a change at those of the `active` points where one passes the limit, and say which those are.

    A change that is not in the fit passes for slow noise and hides itself. So each promising one is fitted,
    and its Bayes factor compares the two fits, each averaged over the noise.
    """
    before = take_points(found, active)
    chosen = readings.take(active)
    onsets = chosen.onsets(before.posterior, before.changes, first[active], last[active])
    tried_onsets = (
        np.isfinite(chosen.values) & (np.arange(len(chosen.values))[:, None] >= first[active])
    ).sum(0)
    promising = np.minimum(np.log(np.maximum(tried_onsets, 1)) + 1, limit[active] - HINDSIGHT)
    shape, place = np.nonzero(onsets.total > np.maximum(promising, -1e8))
    if not len(place):
        return found, place
    point, tried = active[place], take_points(before, place)
    added = (shape, onsets.onset[shape, place])
    changes = Changes(*(np.vstack(pair) for pair in zip(tried.changes, added, strict=True)))
    after = readings.take(point).fit(changes, np.pad(tried.evidence, ((0, 1), (0, 0))))
    # Dividing by the size's standard error takes out its flat prior, which leaves the likelihood ratio.
    gain = (
        after.posterior.evidence - tried.posterior.evidence - np.log(after.sizes.error[-1]) - SIMPLER * shape
    )
    after.evidence[-1] = gain + (onsets.total - onsets.peak)[shape, place] + HINDSIGHT
    order = np.lexsort((-gain, after.evidence[-1] <= limit[point], point))
    best = order[np.unique(point[order], return_index=True)[1]]
    best = best[after.evidence[-1, best] > limit[point[best]]]
    if not len(best):
        return found, best
    found = _with_place(found)
    put_points(found, point[best], take_points(after, best))
    return found, point[best]


def refined(
    readings: Readings,
    found: Explanation,
    limit: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    forced: np.ndarray,
) -> Explanation:
    """Choose each change's shape and onset again beside the others, and drop it if they have replaced it."""
    mine = (found.changes.shape >= 0) & (found.changes.onset >= first)
    if not len(changed := np.flatnonzero(mine.any(0))):
        return found
    readings, own = readings.take(changed), take_points(found, changed)
    for place in np.flatnonzero(mine.any(1)):
        which = np.flatnonzero(mine[place, changed])
        others, point = take_points(own.changes, which), changed[which]
        others.shape[place] = Shape.NONE
        latest = np.where(place == forced[point], last[point], np.inf)
        onsets = readings.take(which).onsets(take_points(own.posterior, which), others, first[point], latest)
        best = (onsets.peak - SIMPLER * np.arange(3)[:, None]).argmax(0), np.arange(len(which))
        needed = (
            (onsets.total[best] + HINDSIGHT > limit[point])
            | (others.shape < 0).all(0)
            | (place == forced[point])
        )
        own.changes.shape[place, which] = np.where(needed, best[0], Shape.NONE)
        own.changes.onset[place, which] = np.minimum(onsets.onset[best], len(readings.values) - 1)
    put_points(found, changed, readings.fit(own.changes, own.evidence))
    return found


def _with_place(found: Explanation) -> Explanation:
    def longer(array: np.ndarray, fill: int = 0) -> np.ndarray:
        return np.pad(array, ((0, 1), (0, 0)), constant_values=fill)

    changes = Changes(longer(found.changes.shape, Shape.NONE), longer(found.changes.onset))
    return Explanation(found.posterior, changes, Sizes(*map(longer, found.sizes)), longer(found.evidence))
