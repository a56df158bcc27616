"""The epochs of an analysis, which of them are the baseline, and the conditions at each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jaxnorm.core.alignment import takes_daily_means
from jaxnorm.core.conditions import Conditions, conditions_at, resolvable_lags
from jaxnorm.core.record import Record
from jaxnorm.errors import InputError
from jaxnorm.monitoring.residuals import Clock
from jaxnorm.normalizers.fitted import continued

FEWEST_EPOCHS = 8
WIDEST_SEASONS = 70.0  # °C


@dataclass(frozen=True, eq=False)
class Timeline:
    """What all points share in time.

    Attributes:
        epochs: Every epoch seen so far.
        fitted: How many of them the model was fitted to.
        searched: Whether those were searched for changes, rather than taken as healthy.
        environment: Every reading of the drivers seen so far; lags reach back into it.
        lags: The time constants on offer, in years.
    """

    epochs: pd.DatetimeIndex
    fitted: int
    searched: bool
    environment: pd.DataFrame | None
    lags: np.ndarray

    @classmethod
    def of(
        cls, epochs: pd.DatetimeIndex, weather: Record | None, baseline_until: pd.Timestamp | None
    ) -> "Timeline":
        """For a first analysis."""
        fitted = len(epochs) if baseline_until is None else epochs.searchsorted(baseline_until, "right")
        span = f"The record has {len(epochs)} epochs, from {epochs[0]:%Y-%m-%d} to {epochs[-1]:%Y-%m-%d}."
        if fitted < FEWEST_EPOCHS:
            raise InputError(f"A model needs {FEWEST_EPOCHS} epochs to fit, but there are {fitted}. {span}")
        environment = (
            None if weather is None else pd.DataFrame(weather.values, weather.epochs, weather.columns)
        )
        lags = resolvable_lags(weather, _record(epochs[:fitted]))
        timeline = cls(epochs, int(fitted), baseline_until is None, environment, lags)
        if (known := timeline.baseline.known.sum()) < FEWEST_EPOCHS:
            raise InputError(
                f"Too little overlap in time: only {known} of the {fitted} epochs to fit have a value for "
                f"every driver, and a model needs {FEWEST_EPOCHS}. {span}"
            )
        return timeline._covering(timeline.fitted)

    def extended(self, epochs: pd.DatetimeIndex, weather: Record | None) -> "Timeline":
        """With later epochs. Readings that earlier epochs have used stay as they were."""
        environment = self.environment
        if environment is not None and weather is not None:
            given = continued(weather, environment.columns, True, None)
            news = pd.DataFrame(given.values, given.epochs, environment.columns)
            used = environment[environment.index < self.epochs[-1].floor("D") + pd.Timedelta(days=1)]
            # The fitted conditions have to stay exactly as they were, holes included.
            news = news[news.index > self.epochs[self.fitted - 1]]
            environment = used.combine_first(news).combine_first(environment)[environment.columns]
        return replace(self, epochs=self.epochs.append(epochs), environment=environment)._covering(
            len(self.epochs)
        )

    def _covering(self, first: int) -> "Timeline":
        """Refuse drivers that could not check the epochs from `first` on."""
        epochs, later = self.epochs[first:], self.conditions.at(slice(first, None))
        if len(epochs) and not later.known.any():
            raise InputError(
                f"No overlap in time: none of the epochs to check ({epochs[0]:%Y-%m-%d} to "
                f"{epochs[-1]:%Y-%m-%d}) has a value for every driver ({', '.join(self.drivers)}). "
                "Give an environment that covers them."
            )
        if len(epochs) and self.drivers:
            before, after = (np.nanmedian(own.drivers[:, 0]) for own in (self.baseline, later))
            if abs(after - before) > max(WIDEST_SEASONS, 6 * np.nanstd(self.baseline.drivers[:, 0])):
                raise InputError(
                    f"{self.drivers[0]} is typically {after:.4g} from {epochs[0]:%Y-%m-%d} on, but "
                    f"{before:.4g} in the baseline. Give both in the same unit."
                )
        return self

    @cached_property
    def conditions(self) -> Conditions:
        """At every epoch."""
        frame = self.environment
        weather = None if frame is None else Record(frame.to_numpy(), frame.index, frame.columns)
        return conditions_at(_record(self.epochs), weather, self.epochs[0], self.lags)

    @property
    def baseline(self) -> Conditions:
        """At the fitted epochs."""
        return self.conditions.at(slice(self.fitted))

    @cached_property
    def clock(self) -> Clock:
        """For the detector."""
        return Clock.of(self.conditions.time, self.fitted)

    @property
    def watched(self) -> int:
        """The first epoch that can raise an alarm."""
        return 0 if self.searched else self.fitted

    @property
    def drivers(self) -> tuple[str, ...]:
        """Their names."""
        return () if self.environment is None else tuple(map(str, self.environment.columns))

    def notes(self) -> list[str]:
        """Sentences on how the drivers were joined to the epochs."""
        notes = []
        if self.environment is not None and takes_daily_means(self.environment.index, self.epochs):
            notes.append("The epochs have no time of day, so each takes its day's mean of the drivers.")
        if missing := (~self.conditions.known).sum():
            notes.append(
                f"{missing} of {len(self.epochs)} epochs have no value for a driver and count as missing."
            )
        return notes


def _record(epochs: pd.DatetimeIndex) -> Record:
    return Record(np.zeros((len(epochs), 0)), epochs, pd.Index([]))
