"""Test what the sampled points share, so that a change at many of them is not taken for their environment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxnorm.analysis.baseline import Baseline
from jaxnorm.analysis.effects import Scores
from jaxnorm.analysis.surroundings import Surroundings
from jaxnorm.detection.detector import BayesFactorDetector, Detection, Found
from jaxnorm.detection.search import Readings
from jaxnorm.noise.bank import Bank
from jaxnorm.noise.changes import Changes
from jaxnorm.settings import FAR, GROSS, SHARED_FROM_POINTS


@dataclass(frozen=True, eq=False)
class Shared:
    """The shared effects at every epoch, and the changes in them.

    Attributes:
        scores: What points are tested against. They are without as much of a shared change as is certain.
        unchanged: The same without any of the shared changes.
        changed: The (epochs, points) changes, own and shared, that were taken out of the heard points.
        found: The shared changes, as (changes, 1) arrays, sized for the typical point that has them.
        median: The median point's residual, if there are enough points.
        detection: Of that, and then of each effect.
    """

    scores: Scores
    unchanged: Scores
    changed: np.ndarray
    found: Found
    median: np.ndarray | None = None
    detection: Detection | None = None

    @classmethod
    def of(cls, baseline: Baseline, around: Surroundings, sample: np.ndarray, rate: float) -> "Shared":
        """Judge the sampled points' values at every epoch."""
        own = baseline.changes.total(around.time, baseline.sizes)
        points = _Sample(baseline, around, around.usable(sample[:, baseline.heard])[0], rate)
        residuals = points.residuals(own)
        scores = baseline.factors.scores(residuals, around.rows)
        if len(baseline.heard) < SHARED_FROM_POINTS:
            return cls(scores, scores, own, Found.none(1))
        median = points.median(residuals + own)
        detection = points.test(median, scores)
        found, certain = _distinct(detection, around.time)
        shared = cls(*points.without(own, found.changes, certain), found, median, detection)
        if scores.of_all.shape[1] and around.timeline.fitted < len(around.time):
            # One point's later change would leak into the scores, and from there to the other points.
            later = points.own_changes(shared.scores)
            if not np.array_equal(later != 0, own != 0):
                shared = cls(*points.without(later, found.changes, certain), found, median, detection)
        if len(found.size):
            sizes = points.sizes(np.zeros_like(own), found.changes)
            large = np.abs(sizes) >= np.quantile(np.abs(sizes), 0.9, axis=1, keepdims=True) / 2
            found.size[:, 0], ratio = (
                (typical := np.nanquantile(np.where(large, sizes, np.nan), 0.5, axis=1, method="nearest")),
                typical / found.size[:, 0],
            )
            found.error[:, 0] *= np.abs(ratio)
        return shared


@dataclass(frozen=True, eq=False)
class _Sample:
    """The heard points' usable values, and the steps of their joint test."""

    baseline: Baseline
    around: Surroundings
    values: np.ndarray
    rate: float

    def residuals(self, changes: np.ndarray) -> np.ndarray:
        """Return what the response and the trend leave of the values without these changes."""
        readings = self._readings(self.values - changes)
        return readings.residuals(readings.until(self.around.timeline.fitted).fit())

    def median(self, residuals: np.ndarray) -> np.ndarray:
        """Return the median over the points, each in units of its own scatter, times the typical scatter."""
        factors, enough = self.baseline.factors, np.isfinite(residuals).sum(1) >= SHARED_FROM_POINTS - 1
        scatter, median = (
            np.sqrt(factors.noise**2 + (factors.loadings**2).sum(1)),
            np.full(len(residuals), np.nan),
        )
        median[enough] = np.nanmedian(residuals[enough] / scatter, axis=1) * np.median(scatter)
        return median

    def test(self, median: np.ndarray, scores: Scores) -> Detection:
        """Give the median and each effect the points' own test. Together they count as one more point."""
        series = np.where(np.isnan(median)[:, None], np.nan, np.column_stack([median, scores.of_all]))
        count, bank = series.shape[1], Bank.of(self.around.fitted_design.time)
        readings = Readings(bank, self._regressors, series, np.zeros(count, int))
        detector = BayesFactorDetector(self.baseline.limits, self.rate, tests=count)
        return detector(readings, self.around.period(series), self._extra(None))

    def sizes(self, own: np.ndarray, changes: Changes) -> np.ndarray:
        """Return the (changes, points) sizes of shared changes, beside the points' own."""
        return self._readings(self.values - own).fit(changes.repeated(self.values.shape[1])).sizes.size

    def without(
        self, own: np.ndarray, changes: Changes, certain: np.ndarray
    ) -> tuple[Scores, Scores, np.ndarray]:
        """Return the scores without the certain part of the shared changes, and without all of them."""
        factors, rows, time = self.baseline.factors, self.around.rows, self.around.time
        if not len(certain):
            return (scores := factors.scores(self.residuals(own), rows)), scores, own
        sizes, terms = self.sizes(own, changes), changes.terms(time, time)[..., 0]
        partly, wholly = own + terms * certain @ sizes, own + terms @ sizes
        return (
            factors.scores(self.residuals(partly), rows),
            factors.scores(self.residuals(wholly), rows),
            wholly,
        )

    def own_changes(self, scores: Scores) -> np.ndarray:
        """Return the (epochs, points) changes that the points' own tests find."""
        regressors = self.baseline.response.regressors(self.around.design, scores.of_others)
        readings = Readings(self.baseline.bank, regressors, self.values, self.baseline.factors.groups)
        detector = BayesFactorDetector(self.baseline.limits, self.rate)
        found = detector(readings, self.around.period(self.values), self._extra(scores)).found
        return found.changes.total(self.around.time, found.size)

    def _extra(self, scores: Scores | None) -> "MissingVariance":
        errors = self.around.substitute_errors(self.baseline.response)
        return MissingVariance(len(self.values), self.baseline.response.basis.shape[1], errors, scores)

    @cached_property
    def _regressors(self):
        return self.baseline.response.regressors(self.around.design)

    def _readings(self, values: np.ndarray) -> Readings:
        return Readings(self.baseline.whole_bank, self._regressors, values, np.zeros(values.shape[1], int))


@dataclass(frozen=True, eq=False)
class MissingVariance:
    """The variance that a forecast gains where a driver is missing, or too few points show the effects."""

    epochs: int
    directions: int  # of the response, whose coefficients follow the level and the trend
    substitutes: list[tuple[np.ndarray, np.ndarray]]
    scores: Scores | None

    def __call__(self, coefficients: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Return it at every epoch, for points with these (terms, points) coefficients."""
        variance, response = np.zeros((self.epochs, len(group))), coefficients[2 : 2 + self.directions]
        for epochs, error in self.substitutes:
            variance[epochs] = (error @ response * response).sum(0)
        if self.scores is not None and (effects := self.scores.of_all.shape[1]):
            for number in np.unique(group):
                loadings = coefficients[2 + self.directions :][:effects, group == number]
                variance[:, group == number] += self.scores.uncertainty[number] @ loadings**2
        return variance


def _distinct(detection: Detection, time: np.ndarray) -> tuple[Found, np.ndarray]:
    """List each event once, however many series show it, with the share of it that is certain."""
    found = detection.found
    place, series = np.nonzero(found.changes.shape >= 0)
    known, kept = np.column_stack([np.ones_like(time), time]), []
    for number in np.argsort(-found.strength[place, series], kind="stable"):
        term = Changes(
            *(array[place[number], series[number]].reshape(1, 1) for array in found.changes)
        ).terms(time, time)[:, 0, 0]
        left = [term - basis @ np.linalg.lstsq(basis, term)[0] for basis in (known, known[:, :2])]
        if not kept or series[number] == series[kept[0]] or left[0] @ left[0] > left[1] @ left[1] / FAR:
            known = np.column_stack([known, term])
            kept.append(number)
    chosen = place[kept], series[kept]
    found = Found(
        Changes(*(array[chosen][:, None] for array in found.changes)),
        *(array[chosen][:, None] for array in found[1:]),
    )
    return found, (found.strength[:, 0] / GROSS - 1).clip(0, 1)
