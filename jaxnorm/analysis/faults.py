"""Readings that a failed sensor gave: stuck at one value, or far from anything that the other drivers allow."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.core.record import YEAR
from jaxnorm.settings import CONFIRMING_READINGS, CYCLE_SEEN, FAR, FEWEST_READINGS


class Fault(NamedTuple):
    """The readings of one driver that are left out for one cause."""

    driver: str
    cause: Literal["stuck", "implausible"]
    first: pd.Timestamp
    last: pd.Timestamp
    count: int


def stuck(values: np.ndarray, fitted: int) -> np.ndarray:
    """Mark runs of equal readings in (epochs, series) values that are far longer than those that recur.

    The first `fitted` epochs say what recurs, so that dry spells and a joint that shuts are no faults.
    """
    marks = np.zeros(values.shape, bool)
    repeats = ~(values[1:] != values[:-1]) | np.isnan(values[1:])
    for column in np.flatnonzero(repeats.sum(0) >= FEWEST_READINGS):
        rows = np.flatnonzero(~np.isnan(values[:, column]))
        starts = np.flatnonzero(np.diff(values[rows, column], prepend=np.nan) != 0)
        lengths = np.diff(starts, append=len(rows))
        usual = np.sort(lengths[rows[starts] < fitted])
        if len(usual) >= CONFIRMING_READINGS:
            marks[rows, column] = np.repeat(
                lengths > max(FAR * usual[-CONFIRMING_READINGS], FEWEST_READINGS), lengths
            )
    return marks


def without_faults(environment: pd.DataFrame, fitted_until: pd.Timestamp) -> tuple[pd.DataFrame, list[Fault]]:
    """Return the drivers with gaps in place of faulty readings, and what was left out."""
    values, times = environment.to_numpy(float, copy=True), environment.index
    fitted, faults = int(times.searchsorted(fitted_until, "right")), []

    def leave_out(marks: np.ndarray, cause: Literal["stuck", "implausible"]) -> None:
        values[marks] = np.nan
        for name, own in zip(environment.columns, marks.T, strict=True):
            if own.any():
                faults.append(Fault(str(name), cause, times[own][0], times[own][-1], int(own.sum())))

    leave_out(stuck(values, fitted), "stuck")
    leave_out(_implausible(values, np.asarray((times - times[0]) / YEAR), fitted), "implausible")
    return pd.DataFrame(values, times, environment.columns), faults


def seasons(time: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return a constant and, if the `fitted` times cover a year, its first two harmonics."""
    phase = 2 * np.pi * time[:, None] * np.array([1, 1, 2, 2]) + np.array([0, np.pi / 2] * 2)
    return np.column_stack([np.ones_like(time), np.sin(phase)[:, : 4 * (np.ptp(fitted) >= CYCLE_SEEN)]])


def _implausible(values: np.ndarray, time: np.ndarray, fitted: int) -> np.ndarray:
    """Mark stretches that jump far from what the season and the other drivers predict. Weather cannot jump."""
    marks, known = np.zeros(values.shape, bool), np.isfinite(values[:fitted]).all(1)
    if known.sum() < FEWEST_READINGS + values.shape[1]:
        return marks
    season = seasons(time, time[:fitted][known])
    scaled = (values - np.nanmedian(values[:fitted], 0)) / (np.nanstd(values[:fitted], 0) + 1e-300)

    def misses(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
        missed = target - terms @ np.linalg.lstsq(terms[:fitted][known], target[:fitted][known], 1e-2)[0]
        # Drivers that agree closely in one season need not in another.
        return missed / np.maximum(np.quantile(np.abs(missed[:fitted][known]), 0.99, axis=0), 1 / FAR)

    alone = misses(season, scaled)
    # One failed driver makes the others look wrong too, so only the furthest from its season is suspected.
    suspect = np.nan_to_num(np.abs(alone)).argmax(1)
    for column in range(values.shape[1]):
        beside = misses(np.column_stack([season, np.delete(scaled, column, 1)]), scaled[:, column])
        rows = np.flatnonzero(np.isfinite(values[:, column]))
        far = (np.fmax(np.abs(beside) * (suspect == column), np.abs(alone[:, column])) > FAR)[rows]
        jump = np.abs(np.diff(values[rows, column], prepend=np.inf))
        usual = np.quantile(jump[1:][rows[1:] < fitted], 0.99)
        stretch = np.cumsum(np.diff(far, prepend=~far[0]))
        abrupt = np.diff(stretch, prepend=0).astype(bool) & (jump > 2 * usual)
        marks[rows, column] = far & np.isin(stretch, stretch[abrupt])
    return marks
