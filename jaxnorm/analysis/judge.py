"""Judge a block of points over the whole record, from their values to their rows in the tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.analysis.alarms import alarm_table
from jaxnorm.analysis.baseline import Baseline
from jaxnorm.analysis.effects import fast_part
from jaxnorm.analysis.methods import BuiltInMethod, CustomMethod
from jaxnorm.analysis.missing import MissingVariance
from jaxnorm.analysis.shared import Shared
from jaxnorm.analysis.states import Coverage
from jaxnorm.analysis.surroundings import Surroundings
from jaxnorm.analysis.verdict import Explained, Scoring, sufficiency
from jaxnorm.core.arrays import Arrays
from jaxnorm.core.status import Status, status_names
from jaxnorm.correlation import MEASURES
from jaxnorm.detection.detector import BayesFactorDetector, Detection, Detector, Period
from jaxnorm.detection.events import Event, events
from jaxnorm.detection.search import Readings
from jaxnorm.io.tall import THERMOMETER
from jaxnorm.noise.changes import Changes, Shape
from jaxnorm.noise.patterns import Regressors
from jaxnorm.normalizers.auto.estimates import Contrasts, describe_response
from jaxnorm.normalizers.chain import States
from jaxnorm.normalizers.estimates import NORMAL_975
from jaxnorm.settings import SPIKE

ESTIMATES = [
    name + end for name in ("thermal_coefficient", "velocity") for end in ("", "_se", "_low", "_high")
]
COLUMNS = ["method", "status", *MEASURES, *ESTIMATES, "r2", "r2_heldout", "r2_drivers"]
COLUMNS += [
    "verdict",
    "reason",
    "possible_damage",
    "detectable_step",
    "state",
    "checked_until",
    "not_checked_for",
]


@dataclass(frozen=True, eq=False)
class Points:
    """Some points with all that a model keeps of them."""

    ids: pd.Index
    attributes: pd.DataFrame
    values: np.ndarray  # at every epoch so far
    states: States  # in a built-in method other than Auto
    correlations: Arrays


class Judged(NamedTuple):
    """Some points' results. Series are (epochs, points)."""

    normalized: np.ndarray
    residuals: np.ndarray
    chart: np.ndarray
    table: pd.DataFrame
    alarms: pd.DataFrame
    years: float  # of all points together, that were under test


class Examined(NamedTuple):
    """The detector's work on a block. Points that cannot be fitted take the place of one that can."""

    usable: np.ndarray
    status: np.ndarray
    readings: Readings
    period: Period
    detection: Detection


@dataclass(frozen=True, eq=False)
class Judge:
    """Judges any points. What they share has been judged already."""

    name: str  # of the method
    baseline: Baseline
    around: Surroundings
    shared: Shared
    detector: Detector
    stand_in: np.ndarray  # the usable values of a point that can be fitted
    method: BuiltInMethod | CustomMethod | None = None

    @classmethod
    def of(
        cls, name: str, baseline: Baseline, around: Surroundings, sample: np.ndarray, rate: float
    ) -> "Judge":
        """Prepare from the sampled points' values at every epoch."""
        shared, detector = (
            Shared.of(baseline, around, sample, rate),
            BayesFactorDetector(baseline.limits, rate),
        )
        return cls(name, baseline, around, shared, detector, around.usable(sample[:, baseline.heard[:1]])[0])

    def __call__(self, points: Points, examined: Examined | None = None) -> Judged:
        """Test, normalize and describe some points."""
        time, epochs = self.around.time, self.around.timeline.epochs
        examined = examined or self.examine(points.values)
        usable, status, _, period, detection = examined
        ok = status == Status.OK
        own = [event for event in events(detection.found, period, time) if ok[event.point]]
        changed = np.isin(np.arange(len(ok)), [event.point for event in own if event.counts])
        changed |= ok & self._moved_by_shared(examined)
        coverage = Coverage.of(time, points.values, usable, self.around.blind, status, period.tested)

        estimates = self._estimates(detection, THERMOMETER in points.attributes)
        normalized, residuals = self._series(points, examined, estimates)
        columns = self._described(points, examined, estimates) | {
            "possible_damage": changed,
            "state": coverage.states(changed, ok & detection.unconfirmed),
            "checked_until": epochs[coverage.until].where(coverage.until >= 0),
            "not_checked_for": coverage.cause,
        }
        order = COLUMNS + [name for name in columns if name not in COLUMNS]
        table = pd.DataFrame({name: columns.get(name, np.nan) for name in order}, points.ids.rename("point"))
        chart, alarms = np.where(ok, detection.chart, np.nan), alarm_table(epochs, "point", points.ids, own)
        return Judged(normalized, residuals, chart, table, alarms, float(coverage.years.sum()))

    def examine(self, values: np.ndarray) -> Examined:
        """Run the detector on (epochs, points) values as they were given."""
        usable, status = self.around.usable(values)
        filled = np.where(status == Status.OK, usable, self.stand_in) if status.any() else usable
        group = self.baseline.factors.group_of(filled[self.around.rows])
        readings = Readings(self.baseline.bank, self._regressors, filled, group)
        period = self.around.period(filled)
        detection = self.detector(readings, period, self._missing_variance)
        return Examined(usable, status, readings, period, detection)

    def healthy(self, values: np.ndarray) -> np.ndarray:
        """Return values without the changes at the fitted epochs, which other methods should not fit."""
        examined = self.examine(values)
        changes = np.where(examined.status == Status.OK, examined.detection.fit.total(self.around.time), 0)
        return (
            values
            - changes
            + self._fitted_mean(np.where(np.isfinite(values), changes, np.nan), examined.period)
        )

    @cached_property
    def shared_events(self) -> list[Event]:
        """The changes in what the points share."""
        return events(self.shared.found, self.around.period(self.stand_in), self.around.time)

    def _described(self, points: Points, examined: Examined, estimates: dict[str, Any]) -> dict[str, Any]:
        """Return the columns that describe the fit. A point that has none gets only its status."""
        timeline, ok = self.around.timeline, examined.status == Status.OK
        explained = Explained(*np.where(ok, self._explained(examined), np.nan))
        columns = estimates | {"detectable_step": examined.detection.detectable_step}
        if not ok.all():
            columns = {name: pd.Series(cells).where(ok).array for name, cells in columns.items()}
        columns |= {
            "r2": explained.r2,
            "r2_heldout": explained.r2_heldout,
            "r2_drivers": explained.r2_drivers,
        }
        columns |= sufficiency(estimates, explained, self.baseline, timeline)
        columns["status"] = status_names(examined.status)
        if self.method is not None:
            columns = _with_method(columns, self.method.summary(points.states, points.ids))
        if timeline.drivers and not timeline.thermal:
            first = f"coefficient_{timeline.drivers[0]}"
            columns = {name.replace("thermal_coefficient", first): cells for name, cells in columns.items()}
        method = pd.Categorical.from_codes(np.zeros(len(ok), int), [self.name])
        return columns | points.correlations | {"method": method}

    def _series(
        self, points: Points, examined: Examined, columns: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values without their environmental part, and those without the forecast too."""
        (_, status, readings, period, detection), time = examined, self.around.time
        coefficients, size = detection.fit.posterior.mean, self.baseline.response.basis.shape[1]
        removed = self._regressors.terms[0, :, 2 : 2 + size] @ coefficients[2 : 2 + size]
        values = np.where(
            np.isinf(points.values) | ~self.around.conditions.known[:, None] | (status > 0),
            np.nan,
            points.values,
        )
        if self.method is None:
            for group in np.unique(readings.group) if len(self._fast[0].T) else ():
                own = readings.group == group
                removed[:, own] += self._fast[group] @ coefficients[2 + size :][: self._fast.shape[2], own]
            normalized = values - removed
        else:
            normalized = self.method.normalize(points.states, points.values, points.ids)
            if self.method.uses_neighbours:
                normalized = (
                    values - removed - fast_part(time, values - normalized - removed, self.around.rows)
                )
        normalized = normalized - self._fitted_mean(normalized, period)
        # A trend is forecast only as far as the record shows one.
        margin, velocity = columns["velocity_high"] - columns["velocity"], columns["velocity"]
        supported = velocity * (1 - (margin / np.maximum(np.abs(velocity), margin + 1e-300)) ** 4)
        changes = detection.fit.total(time)
        left = normalized - np.outer(time, supported) - changes
        return normalized, left - self._fitted_mean(left, period) + changes * period.searched

    def _estimates(self, detection: Detection, own_thermometers: bool) -> dict[str, Any]:
        """Describe the responses. What a shared effect did by chance is an error that they all make."""
        posterior, shared = detection.fit.posterior, self.shared.detection
        # A point with its own thermometer follows that one, so its coefficient is for all warming alike.
        scale, temperatures = self.around.units.scale, self.around.timeline.temperatures
        rises = temperatures * scale[:1] / scale if own_thermometers else [1.0]
        contrasts = Contrasts.of(self.baseline.response, self.around.fitted_design, rises)
        summary, effects = contrasts.summarize(posterior), self.baseline.factors.loadings.shape[1]
        if shared is not None and effects:
            loadings = posterior.mean[2 + self.baseline.response.basis.shape[1] :][:effects]
            common = (
                contrasts.variances(shared.fit.posterior)[:, 1:]
                @ (self.baseline.factors.exposure * loadings) ** 2
            )
            summary["errors"] = np.sqrt(summary["errors"] ** 2 + common)
        return describe_response(summary, 1.0, self.around.units) | {
            "components": np.full(posterior.mean.shape[1], effects)
        }

    def _explained(self, examined: Examined) -> Explained:
        readings, fit = examined.readings, examined.detection.fit
        healthy = readings.values - fit.total(self.around.time)
        return self._scoring(
            healthy, readings.residuals(fit), fit.posterior.mean[1], fit.posterior.jitter, readings.group
        )

    def _moved_by_shared(self, examined: Examined) -> np.ndarray | bool:
        """Mark the points that clearly have a shared change, which their own tests may not show."""
        if not any(event.counts for event in self.shared_events):
            return False
        found, (_, _, readings, period, detection) = self.shared.found, examined
        regressors = self.baseline.response.regressors(self.around.design, self.shared.unchanged.of_others)
        values = readings.values - detection.fit.total(self.around.time) * ~period.searched
        readings, moved = (
            Readings(readings.bank, regressors, values, readings.group),
            np.zeros(len(readings.group), bool),
        )
        shape, onset = found.changes.repeated(len(moved))
        counts = (shape > Shape.STEP) | (onset >= period.tested)
        # Changes that look alike would each take the other's evidence, so they are fitted one at a time.
        for place in np.flatnonzero(counts.any(1)):
            alone = np.where(counts & (np.arange(len(shape)) != place)[:, None], Shape.NONE, shape)
            size, error = (array[place] for array in readings.fit(Changes(alone, onset)).sizes)
            # Less evidence is needed for a size that is nearer to the typical point's than to none.
            needed = np.where(size / found.size[place] > 0.5, NORMAL_975, SPIKE)
            moved |= counts[place] & (np.abs(size) > needed * error)
        return moved

    @staticmethod
    def _fitted_mean(values: np.ndarray, period: Period) -> np.ndarray:
        fitted = np.isfinite(values) & (np.arange(len(values))[:, None] < period.fitted)
        return np.sum(values, 0, where=fitted) / np.maximum(fitted.sum(0), 1)

    @cached_property
    def _regressors(self) -> Regressors:
        return self.baseline.response.regressors(self.around.design, self.shared.scores.of_others)

    @cached_property
    def _fast(self) -> np.ndarray:
        """The (groups, epochs, effects) fast part of the shared effects, which alone leaves `normalized`."""
        seen = (
            np.ones((len(self.around.time), 1), bool)
            if self.shared.median is None
            else np.isfinite(self.shared.median)[:, None]
        )
        scores = self.shared.unchanged.of_others
        return np.nan_to_num(
            [fast_part(self.around.time, np.where(seen, own, np.nan), self.around.rows) for own in scores]
        )

    @cached_property
    def _missing_variance(self) -> MissingVariance:
        return MissingVariance.of(self.baseline, self.around, self.shared.scores)

    @cached_property
    def _scoring(self) -> Scoring:
        return Scoring(self.baseline, self.around, self.shared.scores)


def _with_method(columns: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Put a method's own summary in place of Auto's. An estimate counts only if it comes with an interval."""
    if "velocity_se" not in own:
        own.pop("velocity", None)
    kept = [*ESTIMATES, "status", "r2_drivers", "verdict", "reason", "detectable_step"]
    return {name: columns[name] for name in kept if name in columns} | own
