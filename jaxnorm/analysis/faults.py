"""Readings from a failed sensor: stuck at one value, or far from what the other drivers allow."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.core.lags import running_mean
from jaxnorm.core.record import YEAR
from jaxnorm.noise.spikes import normal_scale
from jaxnorm.settings import CONFIRMING_READINGS, CYCLE_SEEN, FAR, FEWEST_READINGS, SEASON_MEMORY, SPIKE


class Fault(NamedTuple):
    """The readings of one driver that are left out for one cause."""

    driver: str
    cause: Literal["stuck", "implausible"]
    first: pd.Timestamp
    last: pd.Timestamp
    readings: int


def stuck(values: np.ndarray, fitted: int) -> np.ndarray:
    """Mark runs of equal readings in (epochs, series) values that are far longer than those that recur.

    The first `fitted` epochs say what recurs, so that dry spells and a joint that shuts are no faults.
    """
    marks = np.zeros(values.shape, bool)
    repeats = (values[1:] == values[:-1]) | np.isnan(values[1:]) | np.isnan(values[:-1])
    # Only a series with four equal readings in a row, gaps aside, can have such a run.
    for column in np.flatnonzero((repeats[2:] & repeats[1:-1] & repeats[:-2]).any(0)):
        rows = np.flatnonzero(~np.isnan(values[:, column]))
        starts = np.flatnonzero(np.diff(values[rows, column], prepend=np.nan) != 0)
        lengths = np.diff(starts, append=len(rows))
        usual = np.sort(lengths[rows[starts] < fitted])
        if len(usual) >= FEWEST_READINGS:
            # A series that begins flat has not been seen to stop.
            long = (lengths > SPIKE * usual[-CONFIRMING_READINGS]) & (starts > 0)
            marks[rows, column] = np.repeat(long, lengths)
    return marks


def without_faults(
    environment: pd.DataFrame, fitted_until: pd.Timestamp, temperatures: np.ndarray
) -> tuple[pd.DataFrame, list[Fault]]:
    """Return the drivers with gaps in place of faulty readings, and what was left out."""
    values, times = environment.to_numpy(float, copy=True), environment.index
    fitted, faults = int(times.searchsorted(fitted_until, "right")), []

    def leave_out(marks: np.ndarray, cause: Literal["stuck", "implausible"]) -> None:
        values[marks] = np.nan
        for name, own in zip(environment.columns, marks.T, strict=True):
            if own.any():
                faults.append(Fault(str(name), cause, times[own][0], times[own][-1], int(own.sum())))

    leave_out(stuck(values, fitted), "stuck")
    leave_out(
        _implausible(values, np.asarray((times - times[0]) / YEAR), fitted, temperatures), "implausible"
    )
    return pd.DataFrame(values, times, environment.columns), faults


def seasons(time: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return a constant and, if the `fitted` times cover a year, its first two harmonics."""
    phase = 2 * np.pi * time[:, None] * np.array([1, 1, 2, 2]) + np.array([0, np.pi / 2] * 2)
    return np.column_stack([np.ones_like(time), np.sin(phase)[:, : 4 * (np.ptp(fitted) >= CYCLE_SEEN)]])


def _implausible(values: np.ndarray, time: np.ndarray, fitted: int, temperatures: np.ndarray) -> np.ndarray:
    """Mark readings far from what the season and the other drivers predict.

    Weather cannot jump far, and a temperature cannot stay far from its season for a month.
    """
    marks, known = np.zeros(values.shape, bool), np.flatnonzero(np.isfinite(values[:fitted]).all(1))
    if len(known) < FEWEST_READINGS + values.shape[1]:
        return marks
    season = seasons(time, time[known])
    scaled = (values - np.median(values[known], 0)) / (values[known].std(0) + 1e-300)

    def misses(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
        rows = known
        for _ in range(3):  # without the readings that a fault has spoilt
            missed = target - terms @ np.linalg.lstsq(terms[rows], target[rows], 1e-2)[0]
            away = np.abs(missed[known] - np.median(missed[known]))
            rows = known[away <= SPIKE * normal_scale(away)]
        return missed

    def usual(missed: np.ndarray) -> float:
        # Drivers that agree closely in one season need not in another.
        return max(np.quantile(np.abs(missed[known]), 0.99), 1 / FAR)

    alone = np.column_stack([misses(season, column) for column in scaled.T])
    # One failed driver makes the others look wrong too, so only the furthest from its season is suspected.
    suspect = np.nan_to_num(np.abs(alone)).argmax(1)
    for column, own in enumerate(alone.T):
        beside = misses(np.column_stack([season, np.delete(scaled, column, 1)]), scaled[:, column])
        far = (np.abs(own) > FAR * usual(own)) | (
            (np.abs(beside) > FAR * usual(beside)) & (suspect == column)
        )
        rows = np.flatnonzero(np.isfinite(own))
        jump = np.abs(np.diff(own[rows], prepend=np.inf))
        edges = np.diff(far[rows], prepend=~far[rows[0]])
        abrupt = edges & (jump > usual(np.append(0, np.nan_to_num(np.diff(own)))))
        marks[rows, column] = far[rows] & np.isin(edges.cumsum(), edges.cumsum()[abrupt])
        if temperatures[column] and season.shape[1] > 1:
            marks[:, column] |= _sustained(np.where(marks[:, column], np.nan, own), time, known)
    return marks


def _sustained(anomaly: np.ndarray, time: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Mark stretches in which a month's mean is as far off as only a rare single reading should be."""
    mean = running_mean(time, anomaly[:, None], np.full(len(time), SEASON_MEMORY / 2))[:, 0]
    scale = max(normal_scale(anomaly[known]), 1e-9)
    stretch = np.cumsum(np.diff(np.abs(mean) > scale / 2, prepend=False))
    return np.isin(stretch, stretch[np.abs(mean) > SPIKE * scale]) & np.isfinite(anomaly)
