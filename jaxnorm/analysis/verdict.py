"""Do the sensors explain the movement? Scores out of sample, and a verdict for each point with its reason."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.analysis.baseline import Baseline
from jaxnorm.analysis.effects import Scores
from jaxnorm.analysis.surroundings import Surroundings
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.noise.patterns import Regressors
from jaxnorm.noise.spikes import spikes_in
from jaxnorm.normalizers.auto.validation import fold_regressors, heldout_predictions
from jaxnorm.settings import SHARED_FROM_POINTS, SPIKE

# These define the verdicts' words, and move no estimate or alarm.
SUFFICIENT_R2 = 0.7
SHARED_SHARE = 0.25
RESPONSE_R2 = 0.1


class Explained(NamedTuple):
    """The shares of some points' variance about their trends that the model explains."""

    r2: np.ndarray
    r2_heldout: np.ndarray
    r2_drivers: np.ndarray  # held out, from the drivers alone, and with spikes pulled in
    by_others: np.ndarray  # the share of what those leave that is explained too, in the same way
    spikes: np.ndarray  # how many were pulled in by more than the noise


@dataclass(frozen=True, eq=False)
class Scoring:
    """Scores any points at the fitted epochs."""

    baseline: Baseline
    around: Surroundings
    scores: Scores

    def __call__(
        self,
        healthy: np.ndarray,
        residuals: np.ndarray,
        velocity: np.ndarray,
        jitter: np.ndarray,
        group: np.ndarray,
    ) -> Explained:
        """Score values without their changes, given what the fit leaves of them, both at every epoch."""
        rows = self.around.rows
        healthy, residuals, spikes = healthy[rows], residuals[rows], spikes_in(residuals[rows])
        tamed, seen = healthy - spikes, np.isfinite(healthy)
        count = np.maximum(seen.sum(0), 1)

        def squares(left: np.ndarray) -> np.ndarray:
            return np.einsum("ep,ep->p", left := np.where(seen, left, 0), left)

        def variance(values: np.ndarray) -> np.ndarray:
            steady = values - np.outer(self.around.time[rows], velocity)
            total = squares(steady - np.sum(steady, 0, where=seen) / count)
            return np.where(total > 0, total, np.nan)

        predicted, total = heldout_predictions(self._whole, tamed, group), variance(healthy)
        left = np.full(len(group), np.nan)
        if self.around.timeline.drivers:
            left = squares(tamed - heldout_predictions(self._drivers, tamed, 0 * group))
        return Explained(
            r2=1 - squares(residuals) / total,
            r2_heldout=1 - squares(healthy - predicted) / total,
            r2_drivers=1 - left / variance(tamed),
            by_others=1 - squares(tamed - predicted) / np.where(left > 0, left, np.nan),
            spikes=(np.abs(spikes) > jitter).sum(0),
        )

    @cached_property
    def _whole(self) -> Regressors:
        return fold_regressors(
            self.baseline.folds, self.around.fitted_design, self.scores.of_others[:, self.around.rows]
        )

    @cached_property
    def _drivers(self) -> Regressors:
        return fold_regressors(self.baseline.driver_folds, self.around.fitted_design)


def sufficiency(
    columns: dict[str, Any], explained: Explained, baseline: Baseline, timeline: Timeline
) -> dict[str, Any]:
    """Return `verdict` and `reason`. The first check that holds decides."""
    drivers, thermal_driver = bool(timeline.drivers), timeline.thermal
    by_drivers, shared = explained.r2_drivers, baseline.factors.loadings.shape[1] > 0
    thermal, error = (columns.get(name, np.nan) for name in ("thermal_coefficient", "thermal_coefficient_se"))
    checks: list[tuple[Any, str, str]] = [
        (not drivers, "unknown", "No drivers were given."),
        (np.isnan(by_drivers), "unknown", "The point could not be fitted."),
        (by_drivers >= SUFFICIENT_R2, "sufficient", "The drivers predict the movement at held-out epochs."),
        (
            shared & (explained.by_others >= SHARED_SHARE),
            "insufficient",
            "An unmeasured effect is shared with other points.",
        ),
        (
            (by_drivers < RESPONSE_R2) & ~(np.abs(thermal) > SPIKE * error),
            "insufficient",
            "No thermal response was found." if thermal_driver else "No response to the drivers was found.",
        ),
        (
            explained.by_others >= SHARED_SHARE,
            "insufficient",
            "The point follows the season more closely than the drivers.",
        ),
        (
            len(baseline.heard) >= SHARED_FROM_POINTS,
            "insufficient",
            "The point follows the drivers, but its own noise is too large.",
        ),
        (True, "insufficient", "The point follows the drivers, but noise or another effect is too large."),
    ]
    first = np.argmax([np.broadcast_to(holds, by_drivers.shape) for holds, _, _ in checks], axis=0)
    _, verdicts, reasons = zip(*checks, strict=True)
    spikes = np.where(first > 1, np.nan_to_num(explained.spikes), 0).astype(int)
    pairs, pair = np.unique(first + len(checks) * spikes, return_inverse=True)
    sentences = [
        reasons[check] + (f" {count} spike{' was' if count == 1 else 's were'} discounted." if count else "")
        for count, check in zip(*np.divmod(pairs, len(checks)), strict=True)
    ]
    return {"verdict": pd.Categorical(verdicts)[first], "reason": pd.Categorical.from_codes(pair, sentences)}
