"""What `monitor` needs to judge later epochs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import jax
import numpy as np
import pandas as pd

from jaxnorm.analysis.baseline import Baseline
from jaxnorm.analysis.methods import Foreign
from jaxnorm.analysis.screening import Points, Screening
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.io.layout import Layout
from jaxnorm.normalizers.fitted import Labels
from jaxnorm.normalizers.protocol import FittedNormalizer


class Shelf(Protocol):
    """Where some of a model's points are kept: in memory, in a file, or still in their source."""

    def load(self) -> Points: ...


@dataclass(frozen=True, eq=False)
class InMemory:
    """Points that are at hand."""

    points: Points

    def load(self) -> Points:
        return self.points


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted analysis with the record that it has seen.

    The record is the charts' state: they are causal, so replaying it ends where they stood, and it lets
    onsets and sizes be revised and repeated epochs be checked. The model is a `FittedNormalizer` too.
    """

    baseline: Baseline
    timeline: Timeline
    sample: np.ndarray  # the sampled points' values at every epoch
    layout: Layout
    false_alarm_rate: float
    interval: pd.Timedelta | None  # between the rows of a record that came without dates
    shelves: Sequence[Shelf] = ()
    reading: dict[str, Any] = field(default_factory=dict)  # the command's options for reading files

    def __repr__(self) -> str:
        epochs = self.timeline.epochs
        return f"<jaxnorm model ({self.baseline.name}), {len(epochs)} epochs up to {epochs[-1]:%Y-%m-%d}>"

    @cached_property
    def screening(self) -> Screening:
        """Ready to screen any of the points."""
        return Screening.of(self.baseline, self.timeline, self.sample, self.false_alarm_rate)

    @cached_property
    def normalizer(self) -> FittedNormalizer:
        """The fitted normalizer on its own, with every point's state in memory."""
        baseline, timeline = self.baseline, self.timeline
        if isinstance(baseline.method, Foreign):
            return baseline.method.model
        names, states = zip(*((p.ids, p.fits.states) for p in (s.load() for s in self.shelves)), strict=True)
        points, chain = names[0].append(list(names[1:])), baseline.method or baseline.auto
        history = timeline.environment if baseline.normalizer.uses_drivers else None
        drivers = pd.Index([]) if history is None else history.columns
        labels = Labels(
            baseline.normalizer,
            points,
            drivers,
            True,
            True,
            timeline.epochs[0],
            not timeline.epochs.is_normalized,
            history,
        )
        joined = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *states)
        arrays = (
            chain.stages,
            joined,
            points.get_indexer(baseline.sample),
            timeline.baseline.time,
            timeline.lags,
        )
        return baseline.normalizer.fitted_type()(labels, *arrays)

    def predict(self, displacement: Any = None, environment: Any = None) -> Any:
        """The environmental part, with the constant."""
        return self.normalizer.predict(displacement, environment)

    def normalize(self, displacement: Any, environment: Any = None) -> Any:
        """`displacement` minus `predict`. Only `monitor` tells a shared change from the environment."""
        return self.normalizer.normalize(displacement, environment)

    def summary(self) -> pd.DataFrame:
        """A row per point: hyperparameters, scores and status."""
        return self.normalizer.summary()
