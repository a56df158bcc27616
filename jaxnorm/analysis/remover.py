"""Remove the environmental part from fitted points, and say how far to trust what is left."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxnorm.analysis.baseline import Baseline, PointFits
from jaxnorm.analysis.methods import Foreign
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.core.blocks import take_points
from jaxnorm.core.status import Status
from jaxnorm.monitoring.residuals import Residuals
from jaxnorm.monitoring.shared import shared_series
from jaxnorm.normalizers.auto import extrapolated
from jaxnorm.normalizers.chain import Chain, ChainPredictor, States
from jaxnorm.normalizers.pca import doubt

# Errors in a shared effect persist, so they weigh on a CUSUM about three times as much as white noise.
PERSISTENCE = 3.0
# Among more points than this, the leak of one's change is too small to matter.
LEAKY_POINTS = 60
MOST_RELEVELLED = 8


@dataclass(frozen=True, eq=False)
class Remover:
    """Removes the environmental part from any fitted points, given the sample's values at every epoch."""

    baseline: Baseline
    timeline: Timeline
    sample: np.ndarray  # without known changes, so that they do not pass for shared effects

    @cached_property
    def auto(self) -> ChainPredictor:
        """Auto's predictor."""
        return self.baseline.auto.predictor(self.timeline.conditions, self.sample)

    @cached_property
    def _method(self) -> ChainPredictor:
        assert isinstance(self.baseline.method, Chain)
        return self.baseline.method.predictor(self.timeline.conditions, self.sample)

    @property
    def uses_neighbours(self) -> bool:
        """Whether the charted residuals of one point depend on the sample's values."""
        if self.baseline.method is None:
            return self.auto.predictors[1].design.signal is not None
        return isinstance(self.baseline.method, Chain) and self.baseline.normalizer.uses_neighbours

    def after_drivers(self, auto: States, values: np.ndarray) -> Residuals:
        """What the drivers alone leave."""
        first = self.auto.predictors[0]
        part, beyond = (
            first(auto[0], values),
            extrapolated(first.stage.shared, auto[0], first.design, self.timeline.fitted),
        )
        return Residuals(
            np.where(np.isinf(values), np.nan, values - part), part, beyond, np.zeros((1, values.shape[1]))
        )

    def after_auto(self, auto: States, values: np.ndarray) -> Residuals:
        """What the drivers and the shared effects leave."""
        left, second = self.after_drivers(auto, values), self.auto.predictors[1]
        extra = PERSISTENCE * doubt(auto[1], second.design.signal, self.timeline.fitted)
        return left._replace(values=second(auto[1], left.values, subtract=True), doubt=extra)

    def __call__(self, fits: PointFits, values: np.ndarray, points: pd.Index) -> Residuals:
        """What the method leaves."""
        method = self.baseline.method
        if method is None:
            return self.after_auto(fits.auto, values)
        if isinstance(method, Foreign):
            left = method.normalized[points].to_numpy()
        else:
            left = self._method.normalize(fits.method, values)
        return self.after_drivers(fits.auto, values)._replace(values=np.where(fits.status == 0, left, np.nan))

    def shared_series(self, auto: States, values: np.ndarray) -> tuple[Residuals, Residuals]:
        """From the sample's states and values: what the drivers and trends leave, and the shared series."""
        left, time = self.after_drivers(auto, values), self.timeline.conditions.time
        trend = np.outer(time - time[: self.timeline.fitted].mean(), auto[0]["velocity"] * auto[0]["scale"])
        left = left._replace(values=left.values - trend)
        signal = self.auto.predictors[1].design.signal
        usable = take_points(left, auto[0]["status"] == Status.OK)
        return left, shared_series(usable, signal and signal["scores"], self.timeline.clock)


def without_alarmed(remover: Remover, rate: float) -> Remover:
    """Among few points, one's change leaks into the shared effects and so to its neighbours. From its alarm
    on, it is therefore taken out of the sample: its mean residual so far, which needs no later epoch."""
    baseline, timeline, healthy = remover.baseline, remover.timeline, remover.sample
    clock, fits, points = timeline.clock, baseline.sample_fits, len(baseline.sample)
    if len(healthy) == clock.fitted or points > LEAKY_POINTS or not remover.uses_neighbours:
        return remover
    handled = np.zeros(healthy.shape, bool)
    time = timeline.conditions.time
    trend = np.outer(
        time - time[: clock.fitted].mean(), fits.states[-1]["velocity"] * fits.states[-1]["scale"]
    )
    for _ in range(MOST_RELEVELLED):
        left = remover(fits, healthy, baseline.sample)
        chart = np.where(handled, 0, baseline.detector.chart(left, fits.noise, rate, clock, clock.fitted))
        if not (alarmed := (chart > 1).any(1)).any():
            break
        point = chart[epoch := alarmed.argmax()].argmax()
        handled[: epoch + 1, point] = True
        shift = pd.Series(left.values[epoch:, point] - trend[epoch:, point]).expanding().mean().to_numpy()
        sample = remover.sample.copy()
        sample[epoch:, point] = healthy[epoch:, point] - shift
        remover = Remover(baseline, timeline, sample)
    return remover
