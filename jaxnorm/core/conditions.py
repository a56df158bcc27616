"""The conditions at each epoch, in their own units: time, drivers and their lagged values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.core.alignment import align, require_overlap
from jaxnorm.core.arrays import Array
from jaxnorm.core.blocks import float64
from jaxnorm.core.lags import smooth
from jaxnorm.core.record import Record

# Time constants in days, from an hour and a half (a steel deck) to half a year (a dam).
LAG_LADDER = 3.0 * 2.0 ** np.arange(-6, 7)


class Conditions(NamedTuple):
    """Aligned to the epochs, with NaN where a driver is missing."""

    time: Array  # (epochs,)
    drivers: Array  # (epochs, drivers)
    lagged: Array  # (epochs, drivers, lags)

    @property
    def known(self) -> Array:
        """Epochs with a value for every driver."""
        return (self.drivers == self.drivers).all(1)

    def at(self, rows: Array) -> "Conditions":
        """The conditions at some of the epochs."""
        return Conditions(*(array[rows] for array in self))


def resolvable_lags(environment: Record | None, displacement: Record) -> np.ndarray:
    """The time constants, in units of time, that this environment resolves and this record outlasts."""
    if environment is None or min(len(environment.values), len(displacement.values)) < 2:
        return np.zeros(0)
    clock, time = _clocks(environment, displacement, _first(displacement))
    ladder = LAG_LADDER if displacement.epochs is None else LAG_LADDER / 365.25
    shortest = np.median(np.diff(clock[clock <= max(time[-1], clock[1])])) / 2
    return ladder[(ladder >= shortest) & (ladder <= (time[-1] - time[0]) / 8)]


def conditions_at(
    displacement: Record, environment: Record | None, origin: pd.Timestamp | None, lags: np.ndarray
) -> Conditions:
    """Lag the environment on its own clock, then align it to the displacement's epochs."""
    time = displacement.time(origin)
    if environment is None:
        return Conditions(time, np.zeros((len(time), 0)), np.zeros((len(time), 0, len(lags))))
    drivers = align(environment, displacement)
    require_overlap(drivers, environment, displacement)
    if len(lags) == 0:
        return Conditions(time, drivers, np.zeros((*drivers.shape, 0)))
    clock = _clocks(environment, displacement, origin)[0]
    spare = (1 << (len(clock) - 1).bit_length()) - len(clock)  # few compiled lengths
    with float64():
        padded = np.pad(clock, (0, spare), "edge"), np.pad(environment.values, ((0, spare), (0, 0)))
        lagged = np.asarray(smooth(*padded, lags))[: len(clock)].reshape(len(clock), -1)
    aligned = align(Record(lagged, environment.epochs, environment.columns), displacement)
    return Conditions(time, drivers, aligned.reshape(*drivers.shape, len(lags)))


def _first(record: Record) -> pd.Timestamp | None:
    return None if record.epochs is None else record.epochs[0]


def _clocks(
    environment: Record, displacement: Record, origin: pd.Timestamp | None
) -> tuple[np.ndarray, np.ndarray]:
    time = displacement.time(origin)
    own_clock = environment.epochs is not None and displacement.epochs is not None
    return (environment.time(origin) if own_clock else time), time
