"""Fit the baseline: first what points share, from a sample of them, then any points on their own.

`Auto` is always fitted. It finds the changes to keep out of the fit, gives the sufficiency verdict and feeds
the shared chart. Another `method` is fitted beside it, and then it is that one's residuals that are charted.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.analysis.baseline import SHARED_FROM_POINTS, Baseline, PointFits
from jaxnorm.analysis.methods import Foreign
from jaxnorm.analysis.remover import Remover
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.core.blocks import put_points, take_points
from jaxnorm.core.status import Status
from jaxnorm.errors import InputError
from jaxnorm.monitoring.changes import Changes, search_record
from jaxnorm.monitoring.detector import Detector, Healthy
from jaxnorm.monitoring.noise import NoisePrior
from jaxnorm.monitoring.residuals import Residuals
from jaxnorm.monitoring.shared import SharedChart, search_shared, sizes_at_points
from jaxnorm.normalizers.auto import Auto
from jaxnorm.normalizers.base import BlockNormalizer
from jaxnorm.normalizers.chain import Chain, ChainFitter, States

# With less than this, a backtest would be mostly chance, or its fit much worse than the real one.
BACKTEST_VALUES = 800
BACKTEST_EPOCHS = 40


@dataclass(frozen=True, eq=False)
class Fitting:
    """Fits any points to the baseline."""

    baseline: Baseline
    timeline: Timeline
    sample: np.ndarray  # at every epoch, without known changes

    @classmethod
    def learn(cls, normalizer: Any, timeline: Timeline, sample: pd.DataFrame) -> "Fitting":
        """Auto's shared state, learned again without any changes that a search of the sample finds."""
        values, slot, clock = sample.to_numpy(), np.arange(sample.shape[1]), timeline.clock
        auto = normalizer if isinstance(normalizer, Auto) else Auto()

        def learned(healthy: np.ndarray, shared: Changes) -> Fitting:
            chain = Chain.learn(auto, timeline.baseline, healthy[: timeline.fitted], dated=True)
            fitting = cls(Baseline(normalizer, chain, None, shared, None, sample.columns), timeline, healthy)
            if timeline.searched and not chain.stages[0].unfit:
                left = fitting.remover.after_auto(fitting._fit_auto(healthy, slot), healthy)
                return fitting._with(prior=NoisePrior.learn(left.values, clock))
            return fitting

        fitting = learned(values, Changes.blank(0, 1))
        if timeline.searched and len(slot) >= SHARED_FROM_POINTS:
            left, series = fitting.remover.shared_series(fitting._fit_auto(values, slot), values)
            if len((shared := search_shared(series, clock)).onset):
                fitting = learned(values - sizes_at_points(shared, left, clock).total(clock), shared)
        fits = fitting.with_auto(values, slot)
        if fits.own.size.any():
            fitting = learned(values - fits.changes(clock), fitting.baseline.shared_changes)
            fits = fitting.with_auto(values, slot)
        return cls(replace(fitting.baseline, sample_fits=fits), timeline, values - fits.changes(clock))

    def completed(self, sample: pd.DataFrame, foreign: Foreign | None) -> "Fitting":
        """With the method's shared state and the calibrated detectors."""
        timeline, normalizer, values = self.timeline, self.baseline.normalizer, sample.to_numpy()
        fitting, healthy = self._with_shared_method(sample, foreign)
        fits, method = fitting.baseline.sample_fits, fitting.baseline.method
        if not len(healthy.optimism):
            cause = Status(fits.status[0]).name.lower()
            raise InputError(f"No point could be fitted ({cause}). Try a longer baseline or another method.")
        detector = Detector.learn(healthy, self._backtest(sample.columns))
        left = fitting._healthy_residuals(fits, values, sample.columns).values
        fits = fits._replace(noise=detector.fit(left, fits.optimism, timeline.clock))
        shared_chart = None
        hides_shared = method is not None and getattr(normalizer, "uses_neighbours", False)
        if values.shape[1] >= (2 if hides_shared else SHARED_FROM_POINTS):
            shared_chart = SharedChart.learn(
                self.remover.shared_series(fits.auto, self.sample)[1], timeline.clock
            )
        return fitting._with(sample_fits=fits, detector=detector, shared_chart=shared_chart)

    def __call__(self, values: np.ndarray, points: pd.Index) -> PointFits:
        """Fit points, given their values at every epoch."""
        slot = self.baseline.sample.get_indexer(points)
        if (slot >= 0).all():
            return take_points(self.baseline.sample_fits, slot)
        fits = self._with_method(self.with_auto(values, slot), values, slot)
        left = self._healthy_residuals(fits, values, points).values
        fits = fits._replace(noise=self.baseline.detector.fit(left, fits.optimism, self.timeline.clock))
        # Sampled points keep the fit that they have, whichever others share their part.
        put_points(fits, slot >= 0, take_points(self.baseline.sample_fits, slot[slot >= 0]))
        return fits

    def with_auto(self, values: np.ndarray, slot: np.ndarray) -> PointFits:
        """Fit Auto. Without a baseline, find the points' changes and keep them out of it."""
        clock, points = self.timeline.clock, values.shape[1]
        auto, shared, own = self._fit_auto(values, slot), Changes.blank(0, points), Changes.blank(0, points)
        fits = PointFits(auto, (), shared, own, np.zeros(points), {})
        if self.baseline.prior is None:
            return fits
        values = np.where(np.isinf(values), np.nan, values) if auto[0]["status"].any() else values
        healthy = values
        if len(self.baseline.shared_changes.onset):
            shared = sizes_at_points(
                self.baseline.shared_changes, self.remover.after_drivers(auto, values), clock
            )
            healthy = values - shared.total(clock)
            put_points(auto, (ok := fits.status == 0), take_points(self._fit_auto(healthy, slot), ok))

        def refit(which: np.ndarray, total: np.ndarray) -> Residuals:
            trial = healthy[:, which] - total
            return self.remover.after_auto(self._fit_auto(trial, slot[which]), trial)

        own = search_record(self.remover.after_auto(auto, healthy), refit, self.baseline.prior, clock)
        fits = fits._replace(shared=shared, own=own)
        if len(changed := np.flatnonzero(shared.size.any(0) | own.size.any(0))):
            total = take_points(fits, changed).changes(clock)
            fits.lift[changed] = -np.mean(total, 0, where=np.isfinite(values[:, changed]))
            put_points(
                auto, changed, self._fit_auto(values[:, changed] - total - fits.lift[changed], slot[changed])
            )
        return fits

    @cached_property
    def remover(self) -> Remover:
        """For the sample without its known changes."""
        return Remover(self.baseline, self.timeline, self.sample)

    @cached_property
    def _auto_fitter(self) -> ChainFitter:
        return self.baseline.auto.fitter(self.timeline.baseline, self.sample[: self.timeline.fitted])

    @cached_property
    def _method_fitter(self) -> ChainFitter:
        assert isinstance(self.baseline.method, Chain)
        return self.baseline.method.fitter(self.timeline.baseline, self.sample[: self.timeline.fitted])

    def _with_shared_method(self, sample: pd.DataFrame, foreign: Foreign | None) -> tuple["Fitting", Healthy]:
        """With the method's shared state; and the healthy residuals of the sample's usable points."""
        timeline, normalizer, values = self.timeline, self.baseline.normalizer, sample.to_numpy()
        method: Chain | Foreign | None = foreign
        if foreign is None and not isinstance(normalizer, Auto):
            method = Chain.learn(normalizer, timeline.baseline, self.sample[: timeline.fitted], dated=True)
        fitting = self._with(method=method)
        fits = fitting._with_method(self.baseline.sample_fits, values, np.arange(values.shape[1]))
        left = fitting._healthy_residuals(fits, values, sample.columns)
        left, optimism = take_points((left, fits.optimism), fits.status == Status.OK)
        return fitting._with(sample_fits=fits), Healthy(left, optimism, timeline.clock)

    def _backtest(self, ids: pd.Index) -> Healthy | None:
        """The residuals of a fit without the baseline's last quarter, if that has enough to learn from.

        A user's own normalizer is fitted only once, so Auto stands in for it.
        """
        timeline, normalizer = self.timeline, self.baseline.normalizer
        known = np.flatnonzero(timeline.baseline.known)
        cut = known[len(known) * 3 // 4]
        if (
            len(known) < BACKTEST_EPOCHS
            or np.isfinite(self.sample[cut : timeline.fitted]).sum() < BACKTEST_VALUES
        ):
            return None
        earlier, sample = (
            replace(timeline, fitted=int(cut), searched=False),
            pd.DataFrame(self.sample, columns=ids),
        )
        fitting = Fitting.learn(
            normalizer if isinstance(normalizer, BlockNormalizer) else Auto(), earlier, sample
        )
        healthy = fitting._with_shared_method(sample, None)[1]
        return (
            healthy
            if np.isfinite(healthy.residuals.values[cut : timeline.fitted]).sum() > BACKTEST_VALUES / 2
            else None
        )

    def _with(self, **parts: Any) -> "Fitting":
        return replace(self, baseline=replace(self.baseline, **parts))

    def _fit_auto(self, values: np.ndarray, slot: np.ndarray) -> States:
        return self._auto_fitter(values[: self.timeline.fitted], slot)

    def _with_method(self, fits: PointFits, values: np.ndarray, slot: np.ndarray) -> PointFits:
        if not isinstance(self.baseline.method, Chain):
            return fits
        healthy = values - fits.changes(self.timeline.clock)
        return fits._replace(method=self._method_fitter(healthy[: self.timeline.fitted], slot))

    def _healthy_residuals(self, fits: PointFits, values: np.ndarray, points: pd.Index) -> Residuals:
        left = self.remover(fits, values, points)
        return left._replace(values=left.values - fits.changes(self.timeline.clock))
