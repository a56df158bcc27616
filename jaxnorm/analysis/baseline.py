"""What all points have in common, learned once from a sample of them at the fitted epochs."""

from dataclasses import dataclass, replace

import numpy as np

from jaxnorm.analysis.effects import Factors, distinct
from jaxnorm.analysis.surroundings import Surroundings
from jaxnorm.core.blocks import take_points
from jaxnorm.detection.detector import BayesFactorDetector
from jaxnorm.detection.limits import Limits
from jaxnorm.detection.search import Explanation, Readings
from jaxnorm.errors import InputError
from jaxnorm.noise.bank import Bank
from jaxnorm.noise.changes import Changes
from jaxnorm.noise.spikes import bursts_in
from jaxnorm.normalizers.auto.model import PRIOR_POINTS, first_response
from jaxnorm.normalizers.auto.response import FoldResponses, Relevance, Response
from jaxnorm.settings import BACKTEST_SHARE, FEWEST_READINGS, GROSS, REFERENCE_RATE


@dataclass(frozen=True, eq=False)
class Baseline:
    """The shared state of an analysis. A point's own fit follows from it and from the point's readings.

    Attributes:
        heard: The positions in the sample of the points that it was learned from.
        response: The terms and priors of the response to the drivers.
        folds: The same without each fold in time, for held-out scores.
        driver_folds: The same again without the season.
        whole_bank: The noise beside the response alone.
        factors: The effects that points share.
        bank: The noise beside those too.
        changes: What was found at the fitted epochs of the `heard` points.
        sizes: The sizes of those changes.
        limits: Of the test.
    """

    heard: np.ndarray
    response: Response
    folds: FoldResponses
    driver_folds: FoldResponses
    whole_bank: Bank
    factors: Factors
    bank: Bank
    changes: Changes
    sizes: np.ndarray
    limits: Limits

    @classmethod
    def learn(cls, around: Surroundings, sample: np.ndarray, most: int) -> "Baseline":
        """Learn the response, then the shared effects, then the noise, and last the limits."""
        rows, design = around.rows, around.fitted_design
        values, status = around.usable(sample)
        values[around.timeline.fitted :] = np.nan
        heard, keys = distinct(
            np.where((status == 0) & (np.isfinite(values).sum(0) >= FEWEST_READINGS), values[rows], np.nan)
        )
        if not len(heard):
            raise InputError(
                f"No point can be fitted. Each needs {FEWEST_READINGS} values with drivers in the baseline, not all the same."
            )
        heard, keys = heard[:most], keys[:most]
        values = values.take(heard, 1)
        period, together = around.period(values), np.zeros(len(heard), int)

        # Only gross changes can be told from the noise before that is known.
        gross = BayesFactorDetector(Limits(margin=1.0), REFERENCE_RATE, stricter=GROSS)
        whole_bank, some = Bank.of(design.time), np.arange(min(len(heard), PRIOR_POINTS))
        response = first_response(design, True, values[np.ix_(rows, some)], whole_bank)
        for _ in range(2):
            readings = Readings(whole_bank, response.regressors(around.design), values, together).take(some)
            fit = gross.in_hindsight(readings, take_points(period, some))[0]
            residuals = readings.residuals(fit)
            healthy = readings.values - fit.total(around.time) - bursts_in(residuals)
            relevance = Relevance.given(design, True, healthy[rows], whole_bank.memories, fit.posterior)
            response, whole_bank = relevance.response(), _pooled(readings, fit)

        readings = Readings(whole_bank, response.regressors(around.design), values, together)
        fit = gross.in_hindsight(readings, period)[0]
        residuals = readings.residuals(fit)
        factors = Factors.learn(keys, residuals[rows], response(design))

        regressors = response.regressors(around.design, factors.scores(residuals, rows).of_others)
        readings = Readings(Bank.of(design.time), regressors, values, factors.groups)
        readings = replace(readings, bank=readings.bank.refined(readings.fit(fit.changes).posterior.likelihood))
        readings = replace(readings, bank=_pooled(readings, readings.fit(fit.changes)))
        cut = rows[round(len(rows) * (1 - BACKTEST_SHARE))]
        limits = Limits.learn(readings, fit, cut, healthy=not around.timeline.searched)
        fit = BayesFactorDetector(limits, REFERENCE_RATE).in_hindsight(readings, period)[0]
        folds = relevance.folds(season=True), relevance.folds(season=False)
        return cls(
            heard,
            response,
            *folds,
            whole_bank,
            factors,
            _pooled(readings, fit),
            fit.changes,
            fit.sizes.size,
            limits,
        )


def _pooled(readings: Readings, fit: Explanation) -> Bank:
    count = np.isfinite(readings.values).sum(0)
    return readings.bank.pooled(fit.posterior.likelihood, fit.posterior.own_variance, count)
