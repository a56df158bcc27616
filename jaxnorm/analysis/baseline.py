"""The fitted state of an analysis: what points share, and what each has of its own."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.analysis.methods import Foreign
from jaxnorm.core.arrays import Array, Arrays
from jaxnorm.monitoring.changes import Changes
from jaxnorm.monitoring.noise import NoisePrior
from jaxnorm.monitoring.residuals import Clock
from jaxnorm.monitoring.shared import SharedChart
from jaxnorm.normalizers.chain import Chain, States

SHARED_FROM_POINTS = 4


class PointFits(NamedTuple):
    """Some points' fitted state. Points are the last axis of every array."""

    auto: States
    method: States  # empty unless another built-in normalizer is the method
    shared: Changes  # their parts of the shared changes that were kept out of the fit
    own: Changes  # their own such changes
    lift: np.ndarray  # the constant that gives those changes a mean of zero
    noise: Arrays

    @property
    def states(self) -> States:
        """Of the normalizer whose residuals are charted."""
        return self.method or self.auto

    @property
    def status(self) -> Array:
        """The first cause of failure."""
        status = self.auto[0]["status"]
        return np.where(status > 0, status, self.states[0]["status"])

    @property
    def optimism(self) -> np.ndarray:
        """How much larger errors on new epochs are than the residuals, in variance."""
        ratios = [(1 - s["r2_heldout"] + 1e-12) / (1 - s["r2"] + 1e-12) for s in self.states]
        # The filter allows for the errors of level, trend and gain itself: about twice their share of epochs.
        allowed = 1 + 12 / np.maximum(self.auto[0]["count"], 1)
        return np.nan_to_num(np.prod(ratios, 0) / allowed, nan=1).clip(1)

    def changes(self, clock: Clock) -> np.ndarray | float:
        """(epochs, points) all that was kept out of the fit."""
        if not (self.shared.size.any() or self.own.size.any()):
            return 0.0
        return self.shared.total(clock) + self.own.total(clock) + self.lift


@dataclass(frozen=True, eq=False)
class Baseline:
    """The fitted state that all points share."""

    normalizer: Any
    auto: Chain
    method: Chain | Foreign | None
    shared_changes: Changes  # (changes, 1)
    prior: NoisePrior | None  # of Auto's residuals, for the search of a whole record
    sample: pd.Index
    sample_fits: Any = None
    detector: Any = None
    shared_chart: SharedChart | None = None

    @property
    def name(self) -> str:
        """Of the method."""
        return self.method.name if isinstance(self.method, Foreign) else self.normalizer.name

    def finished(self) -> "Baseline":
        """Without the state that only fitting needs."""
        method = self.method.finished() if isinstance(self.method, Chain) else self.method
        return replace(self, auto=self.auto.finished(), method=method)
