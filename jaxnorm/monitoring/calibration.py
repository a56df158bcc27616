"""Replay healthy epochs through the chart, to learn its limits from the statistic itself."""

from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Array, Arrays
from jaxnorm.core.blocks import filter_width, map_blocks, take_points
from jaxnorm.monitoring.noise import noise_of
from jaxnorm.monitoring.residuals import Clock, Residuals
from jaxnorm.numerics.cusum import CLIP, SEGMENTS, SHIFTS, Chart, Tuning, run_chart

# Siegmund's approximation: on independent Gaussian scores, a two-sided CUSUM passes a limit h at
# EXCURSIONS * exp(-h) of the epochs. The CUSUMs often pass theirs together, which OVERLAP allows for.
EXCURSIONS = SHIFTS**2 * np.exp(-1.166 * SHIFTS)
OVERLAP = 0.7
ADAPTATIONS = (0.0, 0.01, 0.03)
TUNING_VALUES = 100_000
# The limits rest on at least this many of the replay's highest peaks.
PEAKS = 10
# The replay does not know the false-alarm rate, on which its noise depends a little.
USUAL_RATE = 0.01


class Replay(NamedTuple):
    """Healthy residuals at the epochs from `start` up to `stop`."""

    residuals: Residuals
    state: Arrays
    clock: Clock
    start: int
    stop: int


class Calibration(NamedTuple):
    """How a healthy chart behaves."""

    width: Array = 1.0  # the standard deviation of its clipped surprises
    adaptation: Array = 0.0  # how fast the noise level changes
    peaks: Array = None  # (shifts, stretches) of each CUSUM
    stretch: Array = 0.0  # the epochs in each

    @classmethod
    def learn(cls, replay: Replay) -> "Calibration":
        """Tune on a few points, then collect all points' peaks."""
        residuals, state, clock, start, stop = replay
        # The replay keeps the record's length, to share the chart's compiled code.
        values = np.where(np.arange(len(clock.step))[:, None] < stop, residuals.values, np.nan)
        replay = replay._replace(residuals=residuals._replace(values=values))
        some = take_points(replay[:2], slice(max(8, TUNING_VALUES // (stop - start))))
        few = replay._replace(residuals=some[0], state=some[1])
        tuned = max((cls(adaptation=rate)._tuned(few) for rate in ADAPTATIONS), key=lambda trial: trial[0])[1]
        peaks = tuned.without_alarms(replay, cautious_sigma(state, USUAL_RATE, clock))[1]
        # Stretches of about a year, so that one long excursion counts once, but not fewer than 100 in all.
        years = (clock.time[stop - 1] - clock.time[start]) * clock.span
        joined = next((n for n in (10, 5, 2) if years * n / SEGMENTS < 2 and peaks[:, 0].size >= 100 * n), 1)
        peaks = peaks.reshape(-1, joined, *peaks.shape[1:]).max(1).transpose(1, 0, 2).reshape(len(SHIFTS), -1)
        return tuned._replace(peaks=peaks, stretch=np.isfinite(values[start:]).sum() / peaks.shape[1])

    def margins(self, rate: float, clock: Clock) -> np.ndarray:
        """For each CUSUM, its limit over the theoretical one: above 1 if the replay passed that too often."""
        theory, count = theoretical_limit(rate, clock.per_year), self.peaks.shape[1]
        expected = EXCURSIONS * np.exp(-theory) * self.stretch * count
        rank = np.clip(expected, min(PEAKS, count // 4), count // 2).astype(int)
        predicted = np.log(EXCURSIONS * self.stretch / -np.log1p(-rank / count))
        # Less one standard error, so that chance alone seldom raises a limit.
        seen = np.sort(self.peaks)[np.arange(len(SHIFTS)), -rank] - rank**-0.5
        margins = np.maximum(1, (seen + 1) / (np.maximum(predicted, 0) + 1))
        # Where the replay is long enough to count the alarms of all CUSUMs together, it has the last word.
        if (allowed := min(int(OVERLAP * expected.sum()), count // 2)) >= PEAKS:
            # A CUSUM that passing bursts trip gets less of the rate, and those that keep to theory get more.
            margins **= 1.5
            margins *= np.sort((self.peaks / margins[:, None]).max(0))[-allowed] / theory
        return np.maximum(margins, 1)

    def tuning(self, limits: np.ndarray) -> Tuning:
        """For the chart, with these (epochs, shifts) limits."""
        return Tuning(np.full(len(limits), self.width), np.full(len(limits), self.adaptation), limits)

    def without_alarms(self, replay: Replay, sigma: np.ndarray) -> tuple[Chart, np.ndarray]:
        """The chart and its peaks, with no limits."""
        return chart(replay, sigma, self.tuning(np.full((len(replay.clock.step), len(SHIFTS)), np.inf)))

    def _tuned(self, replay: Replay) -> tuple[float, "Calibration"]:
        """With the width of the surprises; and their log likelihood."""
        _, surprise, level = (
            array[replay.start :] for array in self.without_alarms(replay, replay.state["sigma"])[0]
        )
        seen = np.isfinite(surprise)
        variance = np.minimum(surprise[seen] ** 2, CLIP**2).mean() + 1e-12
        # A changing noise level has to earn its place.
        likelihood = -np.log(variance * level[seen]).sum() / 2 - 2 * (self.adaptation > 0)
        # A quiet replay is no reason to trust the points more than their whole baseline allows.
        return likelihood, self._replace(width=np.sqrt(max(variance, 1)))


def chart(replay: Replay, sigma: np.ndarray, tuning: Tuning) -> tuple[Chart, np.ndarray]:
    """`run_chart` over blocks of points."""
    residuals, state, clock, start, stop = replay
    epoch = np.arange(len(clock.step))
    segment = ((epoch - start) * SEGMENTS // max(stop - start, 1)).clip(0, SEGMENTS - 1)

    def run(block: tuple) -> tuple[Chart, Array]:
        noise, own, scale = block
        return run_chart(
            noise, own.for_filter(clock, scale), epoch >= start, segment, tuning, clock.trend_variance
        )

    return map_blocks(run, (noise_of(state), residuals, sigma), filter_width(*residuals.values.shape))


def theoretical_limit(rate: float, per_year: Array) -> Array:
    """For independent Gaussian scores, at so many epochs a year."""
    return np.maximum(np.log(OVERLAP * EXCURSIONS.sum() * per_year / -np.log1p(-rate)), 1.0)


def cautious_sigma(state: Arrays, rate: float, clock: Clock) -> np.ndarray:
    """The noise that the chart assumes: more than was fitted, as far as that may fall short."""
    # Student's t in place of the Gaussian, at the depth in the tail where the limit lies.
    depth = 2 * theoretical_limit(rate, clock.per_year) / state["freedom"]
    return state["sigma"] * np.sqrt(np.expm1(np.minimum(depth, 8)) / depth * state["optimism"])
