"""The default detector, and limits that follow the false-alarm rate."""

from math import lgamma
from typing import NamedTuple

import numpy as np

from jaxnorm.core.blocks import block_width, map_blocks, take_points
from jaxnorm.monitoring.noise import NoisePrior, noise_of
from jaxnorm.monitoring.residuals import Clock, Residuals
from jaxnorm.numerics.arrays import Array, Arrays
from jaxnorm.numerics.cusum import SEGMENTS, SHIFTS, Chart, Tuning, run_chart

# Siegmund's approximation: on independent Gaussian scores, a two-sided CUSUM passes a limit h at
# EXCURSIONS * exp(-h) of the epochs. The CUSUMs often pass theirs together, which OVERLAP allows for.
EXCURSIONS = SHIFTS**2 * np.exp(-1.166 * SHIFTS)
OVERLAP = 0.7
ADAPTATIONS = (0.0, 0.01, 0.04)
FREEDOMS = (200, 20, 10, 6, 4, 3)
TUNING_VALUES = 100_000
# The replay's limits rest on at least this many of its highest peaks.
PEAKS = 10


class Detector(NamedTuple):
    """What the sampled points' baseline says about how a healthy chart behaves."""

    prior: NoisePrior
    freedom: Array
    width: Array
    adaptation: Array
    peaks: Array  # (shifts, stretches) of each CUSUM in the replay, highest first
    stretch: Array  # epochs in each

    @classmethod
    def learn(cls, residuals: Residuals, optimism: np.ndarray, clock: Clock) -> "Detector":
        """Replay the baseline of the sampled points through the chart."""
        detector = cls(NoisePrior.learn(residuals.values[: clock.fitted], clock), 200.0, 1.0, 0.0, None, None)
        state = detector.fit(residuals.values, optimism, clock)
        # The replay keeps the record's length, to share the chart's compiled code, but sees only the baseline.
        later = np.arange(len(clock.step))[:, None] >= clock.fitted
        replayed = residuals._replace(values=np.where(later, np.nan, residuals.values)), state
        few = take_points(replayed, slice(max(8, TUNING_VALUES // clock.fitted)))
        trials = [detector._replace(adaptation=rate)._tuned(*few, clock) for rate in ADAPTATIONS]
        detector = max(trials, key=lambda trial: trial[0])[1]
        peaks = detector._run(*replayed, clock, np.full(len(SHIFTS), np.inf), 0, state["sigma"])[1]
        # Stretches of about a year, so that one long excursion counts once, but never fewer than 100 in all.
        joined = next(
            size
            for size in (10, 5, 2, 1)
            if size == 1 or (clock.span * size / SEGMENTS < 1.5 and peaks[:, 0].size >= 100 * size)
        )
        peaks = peaks.reshape(-1, joined, *peaks.shape[1:]).max(1).transpose(1, 0, 2).reshape(len(SHIFTS), -1)
        observed = np.isfinite(residuals.values[: clock.fitted]).sum()
        return detector._replace(peaks=-np.sort(-peaks), stretch=observed / peaks.shape[1])

    def fit(self, residuals: np.ndarray, optimism: np.ndarray, clock: Clock) -> Arrays:
        """Each point's noise. `optimism` is its held-out over its in-sample squared error."""
        return self.prior.fit(residuals[: clock.fitted], clock) | {"optimism": optimism}

    def limits(self, rate: float, clock: Clock) -> np.ndarray:
        """Each CUSUM's limit: from theory, or higher where the replay passed that too often."""
        theory = _theory(rate, clock)
        count = self.peaks.shape[1]
        expected = EXCURSIONS * np.exp(-theory) * self.stretch * count / OVERLAP
        rank = np.clip(expected, min(PEAKS, count // 4), count // 2).astype(int)
        predicted = np.log(EXCURSIONS * self.stretch / -np.log1p(-rank / count))
        # Less one standard error, so that chance alone seldom raises a limit.
        seen = self.peaks[np.arange(len(SHIFTS)), rank - 1] - rank**-0.5
        return theory * np.maximum(1, (seen + 1) / (np.maximum(predicted, 0) + 1))

    def sigma(self, state: Arrays, rate: float, clock: Clock) -> np.ndarray:
        """The noise that the chart assumes: more than was fitted, as far as that may fall short."""
        # Student's t in place of the Gaussian, at the depth in the tail where the limit lies.
        depth = 2 * _theory(rate, clock) / state["freedom"]
        return state["sigma"] * np.sqrt(np.expm1(np.minimum(depth, 8)) / depth * state["optimism"])

    def chart(self, residuals: Residuals, state: Arrays, rate: float, clock: Clock, start: int) -> np.ndarray:
        """(epochs, points) the statistic from epoch `start` on. An alarm is wherever it exceeds 1."""
        sigma = self.sigma(state, rate, clock)
        return self._run(residuals, state, clock, self.limits(rate, clock), start, sigma)[0].statistic

    def surprises(self, residuals: Residuals, state: Arrays, clock: Clock) -> Chart:
        """The chart with no alarms, at the fitted noise."""
        return self._run(residuals, state, clock, np.full(len(SHIFTS), np.inf), 0, state["sigma"])[0]

    def p_values(self, score: np.ndarray, rate: float, clock: Clock, start: int) -> np.ndarray:
        """The chance that a healthy point alarms from epoch `start` on, with at least this z score."""
        limits, theory = self.limits(rate, clock), _theory(rate, clock)
        beyond = np.maximum(score**2 / 2 * theory / limits.max() - theory, 0)
        return -np.expm1(clock.years_from(start) * np.log1p(-rate) * np.exp(-beyond))

    def _run(
        self, residuals: Residuals, state: Arrays, clock: Clock, limits: Array, start: int, sigma: Array
    ) -> tuple[Chart, np.ndarray]:
        tuning = Tuning(
            *map(np.float64, (self.freedom, self.width, self.adaptation)), limits, clock.trend_variance
        )
        epoch = np.arange(len(clock.step))
        segment = np.minimum(epoch * SEGMENTS // clock.fitted, SEGMENTS - 1)
        return map_blocks(
            lambda block: run_chart(
                block[0], block[1].for_filter(clock, block[2]), epoch >= start, segment, tuning
            ),
            (noise_of(state), residuals, sigma),
            min(block_width(*residuals.values.shape), 256),
        )

    def _tuned(self, residuals: Residuals, state: Arrays, clock: Clock) -> tuple[float, "Detector"]:
        """The Student's t that suits the replay's surprises best, and its log likelihood."""
        chart = self.surprises(residuals, state, clock)
        seen = np.isfinite(chart.surprise)
        squares = chart.surprise[seen][:: 1 + seen.sum() // TUNING_VALUES] ** 2
        options = []
        for freedom in FREEDOMS:
            variance = (freedom - 2) / freedom
            for _ in range(4):
                variance = np.mean(squares * (freedom + 1) / (freedom + squares / variance)) + 1e-12
            density = lgamma((freedom + 1) / 2) - lgamma(freedom / 2) - np.log(freedom * variance) / 2
            density -= (freedom + 1) / 2 * np.log1p(squares / variance / freedom).mean()
            # Heavy tails and a changing noise level have to earn their place.
            score = len(squares) * (density - np.log(chart.variance[seen]).mean() / 2)
            score -= 2 * (freedom < FREEDOMS[0]) + 2 * (self.adaptation > 0)
            options.append((score, self._replace(freedom=freedom, width=np.sqrt(variance))))
        return max(options, key=lambda option: option[0])


def _theory(rate: float, clock: Clock) -> float:
    return max(np.log(OVERLAP * EXCURSIONS.sum() * clock.per_year / -np.log1p(-rate)), 1.0)
