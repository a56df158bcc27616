"""Simulated structures with known truth, for examples, tests and planning."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.core.record import YEAR

WARM_UP_DAYS = 365


@dataclass(frozen=True)
class Scene:
    """Simulated measurements and what they are made of. Series are epochs x points, in mm.

    `displacement` is `thermal + shared + settlement + change + noise`, with gaps.
    """

    displacement: pd.DataFrame
    environment: pd.DataFrame
    thermal: pd.DataFrame
    shared: pd.DataFrame
    settlement: pd.DataFrame
    change: pd.DataFrame
    noise: pd.DataFrame
    truth: pd.DataFrame  # a row per point: thermal_coefficient (mm/°C, above freezing), velocity (mm/year)

    def with_step(self, size: float, onset: Any, points: Any = None) -> "Scene":
        """Add `size` mm from `onset` (a date or an epoch's number) on to some points, by default all."""
        return self._changed(size * (self._years_since(onset) >= 0), points)

    def with_drift(self, rate: float, onset: Any, points: Any = None) -> "Scene":
        """Add `rate` mm a year from `onset` on."""
        return self._changed(rate * self._years_since(onset).clip(0), points)

    def _years_since(self, onset: Any) -> np.ndarray:
        epochs = self.displacement.index
        start = epochs[onset] if isinstance(onset, int | np.integer) else pd.Timestamp(onset)
        return np.asarray((epochs - start) / YEAR)

    def _changed(self, shape: np.ndarray, points: Any) -> "Scene":
        names = self.displacement.columns
        chosen = np.zeros(len(names))
        chosen[slice(None) if points is None else [names.get_loc(p) for p in np.atleast_1d(points)]] = 1
        added = np.outer(shape, chosen)
        return replace(self, displacement=self.displacement + added, change=self.change + added)


def weather(start: Any, end: Any, interval: str = "1D", seed: int = 0) -> pd.DataFrame:
    """Air temperature in a climate with frost: a year's and a day's cycle, and spells of a few days."""
    times = pd.date_range(start, end, freq=pd.Timedelta(interval), name="time")
    days = np.asarray((times - pd.Timestamp("2000-01-20")) / pd.Timedelta(days=1))
    step = pd.Timedelta(interval) / pd.Timedelta(days=1)
    spells = 3.5 * _autoregressive(
        np.random.default_rng([seed, 1]).normal(size=len(times)), np.exp(-step / 4)
    )
    daily = -4 * np.cos(2 * np.pi * (days - 3 / 24)) * (step < 1)
    return pd.DataFrame({"temperature": 10 - 11 * np.cos(2 * np.pi * days / 365.25) + daily + spells}, times)


def structure(
    points: int = 6,
    epochs: int = 100,
    *,
    interval: str = "12D",
    start: Any = "2018-01-03",
    weather_interval: str | None = None,
    thermal_coefficient: tuple[float, float] = (0.2, 0.9),
    lag_days: float = 0.0,
    frost_factor: float = 1.0,
    settlement: float = 0.0,
    shared_effects: int = 0,
    shared_size: float = 3.0,
    shared_correlation: float = 0.5,
    noise: float = 1.5,
    noise_correlation: float = 0.0,
    noise_freedom: float | None = None,
    missing: float = 0.0,
    seed: int = 0,
) -> Scene:
    """A healthy simulated structure. Add damage with `Scene.with_step` and `Scene.with_drift`.

    Args:
        points: How many.
        epochs: How many.
        interval: Between epochs.
        start: The first epoch.
        weather_interval: Between temperature readings: daily, or as dense as the epochs.
        thermal_coefficient: The range that each point's mm/°C is drawn from.
        lag_days: The time constant with which the structure follows the air.
        frost_factor: How many times steeper the response is below 0 °C.
        settlement: The mean rate of sinking, mm a year. Points differ by 30% of it.
        shared_effects: How many unmeasured AR(1) effects the points share.
        shared_size: The largest standard deviation of one such effect at one point, mm.
        shared_correlation: Their correlation from one epoch to the next.
        noise: The standard deviation of each point's own noise, mm.
        noise_correlation: Its correlation from one epoch to the next.
        noise_freedom: Student's degrees of freedom (above 2) for heavy tails; Gaussian by default.
        missing: The share of values that are missing at random.
        seed: The same seed gives the same scene.

    Example:
        >>> scene = structure(points=6, epochs=130, lag_days=3).with_step(8.0, 110, "P2")
    """
    random = np.random.default_rng(seed)
    times = pd.date_range(start, periods=epochs, freq=pd.Timedelta(interval), name="time")
    names = pd.Index([f"P{number}" for number in range(1, points + 1)], name="point")
    weather_interval = weather_interval or str(min(pd.Timedelta(interval), pd.Timedelta(days=1)))
    first, last = times[0].floor("D") - pd.Timedelta(days=WARM_UP_DAYS), times[-1].ceil("D")
    environment = weather(first, last + pd.Timedelta(days=1), weather_interval, seed)
    felt = environment["temperature"]
    if lag_days > 0:
        felt = felt.ewm(
            alpha=1 - np.exp(-pd.Timedelta(weather_interval) / pd.Timedelta(days=lag_days))
        ).mean()
    if times.is_normalized:
        felt = felt.resample("D").mean()
    felt = felt.reindex(times, method="ffill").to_numpy()
    coefficient = random.uniform(*thermal_coefficient, points)
    velocity = -settlement * (1 + 0.3 * random.normal(size=points))
    effects = _autoregressive(random.normal(size=(epochs, shared_effects)), shared_correlation)
    if noise_freedom is None:
        shocks = random.normal(size=(epochs, points))
    else:
        shocks = random.standard_t(noise_freedom, (epochs, points)) * np.sqrt(1 - 2 / noise_freedom)
    parts = {
        "thermal": np.outer(felt + (frost_factor - 1) * felt.clip(max=0), coefficient),
        "shared": effects @ random.uniform(0, shared_size, (shared_effects, points)),
        "settlement": np.outer((times - times[0]) / YEAR, velocity),
        "change": np.zeros((epochs, points)),
        "noise": noise * _autoregressive(shocks, noise_correlation),
    }
    measured = np.where(random.random((epochs, points)) < missing, np.nan, sum(parts.values()))
    return Scene(
        displacement=pd.DataFrame(measured, times, names),
        environment=environment,
        truth=pd.DataFrame({"thermal_coefficient": coefficient, "velocity": velocity}, names),
        **{name: pd.DataFrame(part, times, names) for name, part in parts.items()},
    )


def _autoregressive(shocks: np.ndarray, correlation: float) -> np.ndarray:
    """A stationary AR(1) series down each column, with the variance of the shocks."""
    series = shocks.copy()
    if correlation:
        series[1:] *= np.sqrt(1 - correlation**2)
        for row in range(1, len(series)):
            series[row] += correlation * series[row - 1]
    return series
