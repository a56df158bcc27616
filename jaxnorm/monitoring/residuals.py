"""What the detector watches: residuals, the clock they share, and what is known to disturb them."""

from typing import NamedTuple

import numpy as np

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
    fitted: int
    span: float  # of the baseline, in years

    @classmethod
    def of(cls, years: np.ndarray, fitted: int) -> "Clock":
        """From the time of every epoch."""
        span, step = years[fitted - 1] - years[0], np.diff(years, prepend=years[0])
        return cls(step / np.median(step[1:fitted]), (years - years[:fitted].mean()) / span, fitted, span)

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
        """Of the change in trend after a change: a quarter of the noise per epoch, less on long records."""
        return min(0.25 * self.fitted, 100.0) ** 2

    def years_from(self, start: int) -> float:
        """The time that is watched, if epoch `start` is the first."""
        return (self.time[-1] - self.time[max(start - 1, 0)]) * self.span

    def baseline(self) -> "Clock":
        """Only the baseline's epochs."""
        rows = slice(self.fitted)
        return self._replace(step=self.step[rows], time=self.time[rows])


class Residuals(NamedTuple):
    """(epochs, points) each, in the points' own units."""

    values: np.ndarray  # what a model leaves, with the trend; NaN in gaps
    environmental: np.ndarray  # the drivers' part, whose gain is uncertain
    extrapolated: np.ndarray  # how much of that comes from beyond the baseline's range; may be a single row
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
            error=np.broadcast_to(self.extrapolated * (EXTRAPOLATION / sigma), part.shape),
            lasting=np.exp(-clock.step[:, None] / max(SPELL_DAYS / clock.interval_days, SPELL_EPOCHS)),
            doubt=np.broadcast_to(self.doubt / sigma**2, part.shape),
        )
