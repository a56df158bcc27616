"""Join readings to those that a model holds: new ones, late ones, corrections, and reprocessed releases."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.core.record import YEAR, Record, listing
from jaxnorm.errors import InputError
from jaxnorm.normalizers.fitted import continued
from jaxnorm.settings import FEWEST_READINGS

Accept = Literal["corrections", "release"] | None


class Alterations(NamedTuple):
    """What an instalment does to some points at the epochs that the model has seen."""

    touched: np.ndarray  # marks those of all the epochs at which a value is added or altered
    late: int  # values that fill gaps
    differing: int  # values that replace others
    largest: (
        tuple[float, Any, pd.Timestamp] | None
    )  # the size, the point and the epoch of the largest of those
    scatter: np.ndarray  # of a release: each point's root mean square difference, apart from its reference


@dataclass(frozen=True, eq=False)
class Merger:
    """Merges (epochs, points) values column by column.

    Attributes:
        name: The instalment's source.
        epochs: The model's and the instalment's together.
        old: The places of the model's among them.
        new: The places of the instalment's.
        accept: What values that differ from the model's are taken to be. None refuses them.
        unfinished: Whether one of the model's last values may have been read before its line ended.
    """

    name: str
    epochs: pd.DatetimeIndex
    old: np.ndarray
    new: np.ndarray
    accept: Accept
    unfinished: bool

    def __call__(self, ids: pd.Index, held: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, Alterations]:
        """Return the values at all the epochs, and how they differ from those that were held."""
        merged = np.full((len(self.epochs), len(ids)), np.nan)
        merged[self.old] = held
        before, filled = merged[self.new], np.isnan(merged[self.new]) & ~np.isnan(given)
        again = np.flatnonzero(np.isin(self.new, self.old))
        differs, touched = np.zeros(given.shape, bool), np.zeros(len(self.epochs), bool)
        differs[again] = differing(before[again], given[again], held)
        change, largest, scatter = (
            np.where(differs, given, 0) - np.where(differs, before, 0),
            None,
            np.zeros(0),
        )
        if differs.any():
            row, point = np.unravel_index(np.abs(change).argmax(), change.shape)
            largest = float(change[row, point]), ids[point], self.epochs[self.new[row]]
            finishes = self.unfinished and differs.sum() == 1 and self.new[row] == self.old[-1]
            if not (self.accept or finishes):
                raise self._refusal(largest[1], largest[2], before[row, point], given[row, point])
        if differs.any() and self.accept == "release":
            time = np.asarray((self.epochs - self.epochs[0]) / YEAR)
            shift, scatter = _reference(time, self.new[again], (given - before)[again])
            merged, before, touched = merged + shift, before + shift[self.new], ~touched
            differs = ~np.isnan(given) & ~filled
        merged[self.new] = np.where(filled | differs, given, before)
        touched[self.new] |= (filled | differs).any(1)
        late = int(filled[self.new <= self.old[-1]].sum())
        return merged, Alterations(touched, late, int(np.count_nonzero(change)), largest, scatter)

    def _refusal(self, point: Any, epoch: pd.Timestamp, was: Any, now: Any) -> InputError:
        return InputError(
            f"{self.name}: the value of {listing([point])} at {epoch} has changed since the model saw it, "
            f"from {was:.15g} to {now:.15g}. Give --accept corrections if single values were corrected, or "
            "--accept release if the record was reprocessed. Otherwise give only the new readings."
        )


def differing(before: np.ndarray, again: np.ndarray, record: np.ndarray) -> np.ndarray:
    """Mark the values that differ by more than another way of storing them would explain.

    That is a millionth of the value, but never a visible share of the movement in the `record`.
    """
    if not len(before):
        return np.zeros(before.shape, bool)
    finite = np.where(np.isfinite(record), record, np.nan)
    movement = np.nan_to_num(np.fmax.reduce(finite, 0) - np.fmin.reduce(finite, 0))
    size = np.abs(np.where(np.isfinite(before), before, 0))
    tolerance = np.minimum(1e-6 * size, 1e-5 * movement) + 1e-14 * size
    return (again > before + tolerance) | (again < before - tolerance)


def merged_weather(
    held: pd.DataFrame, needed: pd.Index, weather: Record, last: pd.Timestamp, accept: Accept
) -> tuple[pd.DataFrame, list[str]]:
    """Add readings of the drivers, and say what became of any that differ from those already used.

    Those up to the day of the `last` epoch were used, except the very last, which may have been cut short.
    """
    names = held.columns[held.columns.isin(needed) | held.columns.isin(weather.columns) * weather.labelled]
    given = continued(weather, names, True, None)
    news = pd.DataFrame(given.values, given.epochs, names).reindex(columns=held.columns)
    used = held[held.index < min(last.floor("D") + pd.Timedelta(days=1), held.index[-1])]
    again, notes = news.reindex(used.index).to_numpy(), []
    sizes = np.where(differing(used.to_numpy(), again, used.to_numpy()), np.abs(again - used.to_numpy()), 0)
    for name, own in zip(held.columns, sizes.T, strict=True):
        if own.any():
            fate = "were taken" if accept else "were not taken, since only --accept replaces readings"
            notes.append(
                f"{np.count_nonzero(own):,} readings of {name} differ from the model's, by up to "
                f"{own.max():.3g}, and {fate}."
            )
    newest = news if accept else used.combine_first(news)
    return newest.combine_first(held)[held.columns], notes


def _reference(time: np.ndarray, rows: np.ndarray, differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the line that takes each point to a release's reference, and its scatter about that line.

    Another reference date adds a constant, and another reference point a trend too. Medians keep a mended
    unwrapping error from tilting the line.
    """
    differences = np.where(np.isfinite(differences), differences, np.nan)
    at = np.where(np.isnan(differences), np.nan, time[rows, None])
    later = np.isfinite(at).cumsum(0) > np.isfinite(at).sum(0) / 2
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a point that the release lacks stays as it is
        rise, run = (
            np.nanmedian(np.where(later, a, np.nan), 0) - np.nanmedian(np.where(later, np.nan, a), 0)
            for a in (differences, at)
        )
        slope = np.where(np.isfinite(at).sum(0) >= 2 * FEWEST_READINGS, rise / run, 0)
        level = np.nanmedian(differences - slope * at, 0)
        scatter = np.sqrt(np.nanmean((differences - slope * at - level) ** 2, 0))
    return np.nan_to_num(level) + slope * time[:, None], scatter[np.isfinite(scatter)]
