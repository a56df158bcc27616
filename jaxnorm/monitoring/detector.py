"""The default detector for steps and drifts, with limits that follow the false-alarm rate."""

from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Arrays
from jaxnorm.monitoring.calibration import Calibration, Replay, cautious_sigma, chart, theoretical_limit
from jaxnorm.monitoring.noise import NoisePrior
from jaxnorm.monitoring.residuals import Clock, Residuals
from jaxnorm.numerics.cusum import Tuning


class Healthy(NamedTuple):
    """Points with no change in their baseline."""

    residuals: Residuals
    optimism: np.ndarray  # each one's held-out over its in-sample squared error
    clock: Clock


class Detector(NamedTuple):
    """What the sampled points' baseline says about healthy residuals."""

    prior: NoisePrior
    fitted: Calibration  # at epochs that the model was fitted to
    later: Calibration  # at those that it forecasts

    @classmethod
    def learn(cls, healthy: Healthy, backtest: Healthy | None = None) -> "Detector":
        """From the sampled points' residuals.

        A `backtest` holds those of a model that was fitted without the end of the baseline. They show how
        much worse forecasts are than the fit.
        """

        def replay(
            left: Residuals, optimism: np.ndarray, clock: Clock, start: int
        ) -> tuple[NoisePrior, Calibration]:
            prior = NoisePrior.learn(left.values[: clock.fitted], clock)
            state = cls(prior, Calibration(), Calibration()).fit(left.values, optimism, clock)
            return prior, Calibration.learn(Replay(left, state, clock, start, healthy.clock.fitted))

        prior, fitted = replay(*healthy, 0)
        return cls(prior, fitted, fitted if backtest is None else replay(*backtest, backtest.clock.fitted)[1])

    def fit(self, residuals: np.ndarray, optimism: np.ndarray, clock: Clock) -> Arrays:
        """Each point's noise."""
        return self.prior.fit(residuals[: clock.fitted], clock) | {"optimism": optimism}

    def margins(self, rate: float, clock: Clock) -> np.ndarray:
        """Of the limits after the baseline. Forecasts are no better than the fit, whatever chance says."""
        return np.maximum(self.fitted.margins(rate, clock), self.later.margins(rate, clock))

    def chart(self, residuals: Residuals, state: Arrays, rate: float, clock: Clock, start: int) -> np.ndarray:
        """(epochs, points) the statistic from epoch `start` on. An alarm is wherever it exceeds 1."""
        theory, fitted = theoretical_limit(rate, clock.pace)[:, None], clock.fitted
        before = self.fitted.tuning(theory[:fitted] * self.fitted.margins(rate, clock))
        after = self.later.tuning(theory[fitted:] * self.margins(rate, clock))
        tuning = Tuning(*map(np.concatenate, zip(before, after, strict=True)))
        watched = Replay(residuals, state, clock, start, len(theory))
        return chart(watched, cautious_sigma(state, rate, clock), tuning)[0].statistic

    def p_values(self, score: np.ndarray, rate: float, clock: Clock, start: int) -> np.ndarray:
        """The chance that a healthy point alarms from epoch `start` on, with at least this z score."""
        margins = self.margins(rate, clock) if start else self.fitted.margins(rate, clock)
        beyond = np.maximum(score**2 / 2 / margins.max() - theoretical_limit(rate, clock.per_year), 0)
        return -np.expm1(clock.years_from(start) * np.log1p(-rate) * np.exp(-beyond))
