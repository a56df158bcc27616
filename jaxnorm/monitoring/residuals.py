"""What the detector watches: residuals, the clock they share, and what is known to disturb them."""

from typing import NamedTuple

import numpy as np

from jaxnorm.core.conditions import Conditions
from jaxnorm.numerics.kalman import Epoch

# Beyond the baseline's range, the response's slope may be wrong by about this share.
EXTRAPOLATION = 0.7


class Clock(NamedTuple):
    """The epochs of a record, of which the first `fitted` are its baseline."""

    step: np.ndarray  # since the epoch before, in the baseline's typical intervals
    time: np.ndarray  # in lengths of the baseline, from its middle
    excess: np.ndarray  # how far the drivers are outside the baseline's range, in standard deviations
    fitted: int
    span: float  # of the baseline, in years

    @classmethod
    def of(cls, conditions: Conditions, fitted: int) -> "Clock":
        """From the conditions at every epoch."""
        years, baseline = conditions.time, conditions.at(slice(fitted))
        span = years[fitted - 1] - years[0]
        drivers = baseline.drivers[baseline.known]
        beyond = np.maximum(conditions.drivers - drivers.max(0), drivers.min(0) - conditions.drivers)
        excess = np.nan_to_num(beyond / (drivers.std(0) + 1e-30)).max(1, initial=0).clip(max=100)
        step = np.diff(years, prepend=years[0]) / np.median(np.diff(baseline.time))
        return cls(step, (years - baseline.time.mean()) / span, excess, fitted, span)

    @property
    def per_year(self) -> float:
        """Epochs in a year: the baseline's typical or its mean rate, whichever is higher."""
        return max(self.step[: self.fitted].sum(), self.fitted - 1) / self.span

    @property
    def trend_variance(self) -> float:
        """Of the change in trend after a change: a tenth of the noise per epoch, less on long records."""
        return min(0.1 * self.fitted, 100.0) ** 2

    def years_from(self, start: int) -> float:
        """The time that is watched, if epoch `start` is the first."""
        return (self.time[-1] - self.time[max(start - 1, 0)]) * self.span

    def baseline(self) -> "Clock":
        """Only the baseline's epochs."""
        rows = slice(self.fitted)
        return self._replace(step=self.step[rows], time=self.time[rows], excess=self.excess[rows])


class Residuals(NamedTuple):
    """(epochs, points) each, in the points' own units."""

    values: np.ndarray  # what a model leaves, with the trend; NaN in gaps
    environmental: np.ndarray  # the drivers' part, whose gain is uncertain
    doubt: np.ndarray  # variance that the model adds at an epoch; may be a single row

    def for_filter(self, clock: Clock, sigma: np.ndarray) -> Epoch:
        """In units of each point's noise."""
        known = np.isfinite(self.environmental)
        part, count = np.where(known, self.environmental, 0), np.maximum(known[: clock.fitted].sum(0), 1)
        part = (part - part[: clock.fitted].sum(0) / count) * known
        reach = np.sqrt(np.einsum("ep,ep->p", part[: clock.fitted], part[: clock.fitted]) / count)
        return Epoch(
            residual=self.values / sigma,
            step=clock.step[:, None],
            time=clock.time[:, None],
            gain=part / (reach + 1e-6 * sigma),
            excess=clock.excess[:, None] * (EXTRAPOLATION * reach / sigma),
            doubt=np.broadcast_to(self.doubt / sigma**2, part.shape),
        )


def without_spikes(values: np.ndarray) -> np.ndarray:
    """Single epochs far from both their neighbours, such as unwrapping errors, pulled in. Steps stay."""
    jump = np.diff(values, axis=0)
    size = np.abs(jump)
    known = np.maximum((size >= 0).sum(0), 1)
    # The mean jump is 1.13 standard deviations of white noise.
    limit = 3.1 * np.nansum(size, 0) / known
    epoch, point = np.nonzero((size[:-1] > limit) & (size[1:] > limit) & (jump[:-1] * jump[1:] < 0))
    cleaned = values.copy()
    excess = np.minimum(size[epoch, point], size[epoch + 1, point]) - limit[point] * 0.8
    cleaned[epoch + 1, point] -= np.sign(jump[epoch, point]) * excess
    return cleaned
