"""What the detector watches: residuals, the clock they share, and what is known to disturb them."""

from typing import NamedTuple

import numpy as np

from jaxnorm.core.conditions import Conditions
from jaxnorm.numerics.kalman import Epoch

# Beyond the baseline's range, the response's slope may be wrong by about this share.
EXTRAPOLATION = 0.7
# Such an error lasts for this many days or epochs, whichever is longer.
SPELL_DAYS = 15.0
SPELL_EPOCHS = 10
RECENT_EPOCHS = 30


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
        # A heat wave may be within the baseline's range while the heat that has soaked in is not.
        felt = np.hstack([conditions.drivers, conditions.lagged.reshape(len(years), -1)])
        seen = felt[:fitted][baseline.known]
        beyond = np.maximum(felt - seen.max(0), seen.min(0) - felt)
        excess = np.nan_to_num(beyond / (seen.std(0) + 1e-30)).max(1, initial=0).clip(max=100)
        step = np.diff(years, prepend=years[0]) / np.median(np.diff(baseline.time))
        return cls(step, (years - baseline.time.mean()) / span, excess, fitted, span)

    @property
    def pace(self) -> np.ndarray:
        """At each epoch, how many there have lately been in a year. Limits follow it, so the rate holds."""
        epoch = np.maximum(np.arange(len(self.time)), 1)
        earlier = np.maximum(epoch - RECENT_EPOCHS, 0)
        return (epoch - earlier) / (self.time[epoch] - self.time[earlier]) / self.span

    @property
    def per_year(self) -> float:
        """The pace at the end of the baseline."""
        return self.pace[self.fitted - 1]

    @property
    def interval_days(self) -> float:
        """The typical interval."""
        return 365.25 * self.span / self.step[: self.fitted].sum()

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
            error=clock.excess[:, None] * (EXTRAPOLATION * reach / sigma),
            lasting=np.exp(-clock.step[:, None] / max(SPELL_DAYS / clock.interval_days, SPELL_EPOCHS)),
            doubt=np.broadcast_to(self.doubt / sigma**2, part.shape),
        )


def without_spikes(values: np.ndarray) -> np.ndarray:
    """Single epochs far from both their neighbours, such as unwrapping errors, pulled in. Steps stay."""
    jump = np.diff(values, axis=0)
    size = np.abs(jump)
    # The mean jump is 1.13 standard deviations of white noise.
    total = size.sum(0)
    limit = 3.1 * total / len(size)
    if (gappy := np.isnan(total)).any():
        limit[gappy] = 3.1 * np.nansum(size[:, gappy], 0) / np.maximum((size[:, gappy] >= 0).sum(0), 1)
    large = size > limit
    epoch, point = np.divmod(np.flatnonzero(large[:-1] & large[1:]), values.shape[1])
    turns = jump[epoch, point] * jump[epoch + 1, point] < 0
    epoch, point = epoch[turns], point[turns]
    cleaned = values.copy()
    excess = np.minimum(size[epoch, point], size[epoch + 1, point]) - limit[point] * 0.8
    cleaned[epoch + 1, point] -= np.sign(jump[epoch, point]) * excess
    return cleaned
