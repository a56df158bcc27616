"""Judge fitted points over the whole record: normalize them, chart them, and describe their alarms."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.analysis.alarms import alarm_table
from jaxnorm.analysis.baseline import SHARED_FROM_POINTS, Baseline, PointFits
from jaxnorm.analysis.methods import Foreign
from jaxnorm.analysis.remover import Remover, without_alarmed
from jaxnorm.analysis.shared import Shared, screen_shared
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.analysis.verdict import sufficiency
from jaxnorm.core.arrays import Arrays
from jaxnorm.core.status import Status, status_names
from jaxnorm.correlation import MEASURES
from jaxnorm.monitoring.calibration import cautious_sigma
from jaxnorm.monitoring.changes import describe_alarms
from jaxnorm.monitoring.sensitivity import detectable_step, step_table
from jaxnorm.monitoring.shared import sizes_at_points
from jaxnorm.normalizers.base import Units
from jaxnorm.normalizers.chain import Chain, States, describe
from jaxnorm.normalizers.estimates import margin_95

ESTIMATES = [
    name + end for name in ("thermal_coefficient", "velocity") for end in ("", "_se", "_low", "_high")
]
COLUMNS = ["method", "status", *MEASURES, *ESTIMATES, "r2", "r2_heldout", "r2_drivers"]
COLUMNS += ["verdict", "reason", "possible_damage", "detectable_step"]


@dataclass(frozen=True, eq=False)
class Points:
    """Some points with all that is known about them."""

    ids: pd.Index
    attributes: pd.DataFrame
    values: np.ndarray  # at every epoch so far
    fits: PointFits
    correlations: Arrays


class Screened(NamedTuple):
    """Some points' results. Series are (epochs, points)."""

    normalized: np.ndarray
    residuals: np.ndarray
    chart: np.ndarray
    table: pd.DataFrame
    alarms: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Screening:
    """Screens any fitted points. What they share has been screened already."""

    baseline: Baseline
    timeline: Timeline
    rate: float
    causal: Remover  # uses nothing from later epochs, so it decides on alarms
    final: Remover  # knows the shared changes that were found, so it leaves them in the series
    steps: np.ndarray
    shared: Shared

    @classmethod
    def of(cls, baseline: Baseline, timeline: Timeline, sample: np.ndarray, rate: float) -> "Screening":
        """From the sampled points' values at every epoch."""
        remover = Remover(baseline, timeline, sample - baseline.sample_fits.changes(timeline.clock))
        causal, shared = without_alarmed(remover, rate), screen_shared(remover, rate)
        steps = step_table(baseline.detector, rate, timeline.clock)
        return cls(baseline, timeline, rate, causal, shared.remover or causal, steps, shared)

    def __call__(self, points: Points) -> Screened:
        """Screen some points."""
        timeline, clock = self.timeline, self.timeline.clock
        fits, detector = points.fits, self.baseline.detector
        left = self.causal(fits, points.values, points.ids)
        chart = detector.chart(left, fits.noise, self.rate, clock, timeline.watched)
        if self.final is not self.causal:
            left = self.final(fits, points.values, points.ids)
        point, detected = np.nonzero(chart.T > 1)
        changes = describe_alarms(left, fits.noise, clock, timeline.watched, detected, point)
        p_values = detector.p_values(changes.score, self.rate, clock, timeline.watched)
        alarms = alarm_table(timeline, "point", points.ids[point], detected, changes, p_values)
        observed = np.isfinite(left.values[: clock.fitted])
        count = np.maximum(observed.sum(0), 1)
        step = detectable_step(
            self.steps, fits.noise, cautious_sigma(fits.noise, self.rate, clock), count / clock.fitted
        )
        columns = self._describe(points) | {
            "possible_damage": (np.bincount(point, minlength=len(count)) > 0)
            | (self._shared_part(points) > step),
            "detectable_step": np.where(fits.status == Status.OK, step, np.nan),
        }
        order = COLUMNS + [name for name in columns if name not in COLUMNS]
        table = pd.DataFrame({name: columns.get(name, np.nan) for name in order}, points.ids.rename("point"))
        time = timeline.conditions.time
        middle = time[: clock.fitted] @ observed / count
        residuals = left.values - fits.lift - np.subtract.outer(time, middle) * _supported_trend(fits)
        return Screened(left.values, residuals, chart, table, alarms)

    def _shared_part(self, points: Points) -> np.ndarray | float:
        """The furthest that a shared change has moved each point, which its own chart may not show."""
        if (changes := self.shared.changes) is None:
            return 0.0
        clock, left = self.timeline.clock, self.causal.after_drivers(points.fits.auto, points.values)
        return np.abs(sizes_at_points(changes, left, clock).size * changes.shapes(clock).max(0)).max(0)

    def _describe(self, points: Points) -> dict[str, Any]:
        baseline, fits = self.baseline, points.fits
        columns = self._summary(baseline.auto, fits.auto)
        if baseline.method is not None:
            if isinstance(baseline.method, Foreign):
                own = {
                    str(name): cells.array for name, cells in baseline.method.summary.loc[points.ids].items()
                }
            else:
                own = self._summary(baseline.method, fits.method)
            # An estimate is the method's own only if it comes with an interval.
            if "velocity_se" not in own:
                own.pop("velocity", None)
            columns = {name: columns[name] for name in ESTIMATES if name in columns} | own
        failed, company = fits.status != Status.OK, len(baseline.sample) >= SHARED_FROM_POINTS
        drivers = bool(self.timeline.drivers)
        return {
            **columns,
            **points.correlations,
            **sufficiency(fits.auto, failed, drivers, company),
            "method": pd.Categorical.from_codes(np.zeros(len(failed), int), [baseline.name]),
            "status": status_names(fits.status),
            "r2_drivers": np.where(failed | (not drivers), np.nan, fits.auto[0]["r2_heldout"]),
        }

    def _summary(self, chain: Chain, states: States) -> dict[str, Any]:
        stage = chain.stages[0]
        names = self.timeline.drivers[: len(stage.center)]
        return describe(
            chain.stages, states, Units(names, stage.center, stage.scale, self.timeline.lags, True)
        )


def _supported_trend(fits: PointFits) -> np.ndarray:
    """The velocity to forecast with: none while its interval includes zero, and soon all of it beyond."""
    (response, rest), last = fits.auto, fits.states[-1]
    error = response["errors"][1] * response["scale"] * np.sqrt((1 - rest["r2"]).clip(0))
    margin, velocity = margin_95(error, response["freedom"]), last["velocity"] * last["scale"]
    return velocity * (1 - (margin / np.maximum(np.abs(velocity), margin + 1e-300)) ** 4)
