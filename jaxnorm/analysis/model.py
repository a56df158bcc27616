"""What `monitor` needs to judge later epochs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import jax
import numpy as np
import pandas as pd

from jaxnorm.analysis.baseline import Baseline
from jaxnorm.analysis.judge import Judge, Points
from jaxnorm.analysis.methods import BuiltInMethod, CustomMethod
from jaxnorm.analysis.surroundings import Surroundings
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.io.layout import Layout
from jaxnorm.normalizers.base import BlockNormalizer
from jaxnorm.normalizers.chain import Chain
from jaxnorm.normalizers.fitted import Labels
from jaxnorm.normalizers.protocol import FittedNormalizer


class Partition(Protocol):
    """Some of a model's points, wherever they are kept: in memory, in a file, or still in their source."""

    def load(self) -> Points:
        """Bring the points into memory."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """Points that are at hand."""

    points: Points

    def load(self) -> Points:
        """Return the points."""
        return self.points


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted analysis with the record that it has seen. It is a `FittedNormalizer` too.

    The record is the detector's state. Judging it again ends where the last run stood, lets onsets and sizes
    be revised, and lets repeated epochs be checked.

    Attributes:
        method: The unfitted normalizer that was asked for.
        fitted_method: Its shared state, unless it is Auto, whose state is the `baseline`.
        baseline: What the points have in common.
        timeline: The epochs and the drivers.
        sample: The sampled points' values at every epoch.
        layout: What was understood about the input.
        false_alarm_rate: The chance that a healthy point alarms in a year.
        interval: The time between the rows of a record that came without dates.
        partitions: All the points.
        reading: The command's options for reading files.
    """

    method: Any
    fitted_method: Chain | CustomMethod | None
    baseline: Baseline
    timeline: Timeline
    sample: pd.DataFrame
    layout: Layout
    false_alarm_rate: float
    interval: pd.Timedelta | None
    partitions: Sequence[Partition] = ()
    reading: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        epochs = self.timeline.epochs
        return f"<jaxnorm model ({self.name}), {len(epochs)} epochs up to {epochs[-1]:%Y-%m-%d}>"

    @property
    def name(self) -> str:
        """The name of the method."""
        return self.method.name if isinstance(self.method, BlockNormalizer) else type(self.method).__name__

    def judge(self) -> Judge:
        """Judge what the points share, and so get ready to judge any of them."""
        sample = self.sample.to_numpy()
        around = Surroundings.of(self.timeline, sample)
        return self.with_method(Judge.of(self.name, self.baseline, around, sample, self.false_alarm_rate))

    def with_method(self, judge: Judge) -> Judge:
        """Let a judge normalize by this model's method."""
        if not isinstance(self.fitted_method, Chain):
            return replace(judge, method=self.fitted_method)
        return replace(
            judge, method=BuiltInMethod(self.fitted_method, judge.around, self.unchanged_sample(judge))
        )

    def unchanged_sample(self, judge: Judge) -> np.ndarray:
        """Return the sample without the changes found in it, so that no method takes those for effects."""
        sample, changed = self.sample.to_numpy(copy=True), judge.shared.changed
        sample[:, self.baseline.heard] -= changed - changed[judge.around.rows].mean(0)
        return sample

    @cached_property
    def normalizer(self) -> FittedNormalizer:
        """The fitted normalizer on its own, with every point's state in memory."""
        timeline, parts = self.timeline, [partition.load() for partition in self.partitions]
        points, fitted = parts[0].ids.append([part.ids for part in parts[1:]]), slice(timeline.fitted)
        if isinstance(self.fitted_method, CustomMethod):
            return self.fitted_method.model
        if self.fitted_method is None:
            judge = self.judge()
            healthy = np.hstack([judge.healthy(part.values)[fitted] for part in parts])
            return self.method.fit(
                pd.DataFrame(healthy, timeline.epochs[fitted], points), timeline.environment
            )
        history = timeline.environment if self.method.uses_drivers else None
        drivers = pd.Index([]) if history is None else history.columns
        timed = not timeline.epochs.is_normalized
        labels = Labels(self.method, points, drivers, True, True, timeline.epochs[0], timed, history)
        states = jax.tree.map(
            lambda *arrays: np.concatenate(arrays, axis=-1), *(part.states for part in parts)
        )
        sample, time = points.get_indexer(self.sample.columns), timeline.conditions.time[fitted]
        return self.method.fitted_type()(
            labels, self.fitted_method.stages, states, sample, time, timeline.lags
        )

    def predict(self, displacement: Any = None, environment: Any = None) -> Any:
        """Return the environmental part, with the constant."""
        return self.normalizer.predict(displacement, environment)

    def normalize(self, displacement: Any, environment: Any = None) -> Any:
        """Return `displacement` minus `predict`. Only `monitor` keeps a change at all points."""
        return self.normalizer.normalize(displacement, environment)

    def summary(self) -> pd.DataFrame:
        """Return a row per point, with its parameters, scores and status."""
        return self.normalizer.summary()
