"""Add new epochs to the record that a model holds."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from jaxnorm import io
from jaxnorm.analysis.engine import Engine
from jaxnorm.analysis.judge import Points
from jaxnorm.analysis.model import Model, Partition
from jaxnorm.core.record import listing
from jaxnorm.errors import InputError


@dataclass(frozen=True, eq=False)
class Instalment:
    """New values, sorted into the model's parts. They wait in a file, so that memory does not grow."""

    name: str
    path: Path
    shape: tuple[int, int]  # points x the instalment's epochs
    seen: np.ndarray  # for those of its epochs that the model has seen, their rows in its record
    epochs: pd.DatetimeIndex
    parts: list[tuple[Partition, int]]  # each with the number of its first point
    sample: np.ndarray
    absent: int
    cut: int  # the epoch whose one value the model may have seen unfinished, or -1
    unfinished: bool  # whether the record's last value may be unfinished now

    @classmethod
    def read(cls, model: Model, source: io.Source, path: Path, engine: Engine) -> "Instalment":
        """Refuse unknown points, and epochs that fall between those already seen."""
        name, old = source.layout.source, model.timeline.epochs
        seen = old.get_indexer(source.epochs[source.epochs <= old[-1]])
        if (seen < 0).any():
            raise InputError(
                f"{name}: the epoch {source.epochs[np.argmin(seen)]} is not among those that the model has "
                f"seen, and not after its last one, {old[-1]}. Remove it, check the time of day, or "
                "analyze anew."
            )
        names = list(engine.map(_names, model.partitions, "Opening the model"))
        # Compared as text, since a file cannot tell 7 from "7".
        known = names[0].append(names[1:])
        shape, hashes = (len(known), len(source.epochs)), []
        given = np.zeros(len(known), bool)
        with path.open("wb") as file:
            file.truncate(8 * shape[0] * shape[1])
        for part in source.parts:
            chunk = part.read()
            others = [column for column, role in model.layout.roles if role != "point"]
            hashes.append(chunk.hashes())
            chunk = chunk.take(np.flatnonzero(~chunk.points.isin(others) | chunk.points.isin(known)))
            rows = known.get_indexer(chunk.points.astype(str))
            if (rows < 0).any():
                raise InputError(
                    f"{name} has unknown points, which the model was not fitted to: "
                    f"{listing(chunk.points[rows < 0])}. Leave them out (--points, --bbox), or analyze anew."
                )
            np.memmap(path, float, "r+", shape=shape)[rows] = chunk.values.T
            given[rows] = True
        io.check_points(source, hashes)
        for rows in np.array_split(np.flatnonzero(~given), len(names)):
            np.memmap(path, float, "r+", shape=shape)[rows] = np.nan
        sampled = np.memmap(path, float, "r", shape=shape)[
            known.get_indexer(model.sample.columns.astype(str))
        ]
        cut = len(old) - 1 if model.layout.unfinished else -1
        sample = np.vstack(
            [_finished(model.sample.to_numpy(), sampled.T, seen, cut), sampled[:, len(seen) :].T]
        )
        unfinished = source.layout.unfinished if source.epochs[-1] >= old[-1] else model.layout.unfinished
        starts = np.cumsum([0, *map(len, names[:-1])]).tolist()
        parts = list(zip(model.partitions, starts, strict=True))
        return cls(
            name, path, shape, seen, source.epochs, parts, sample, int((~given).sum()), cut, unfinished
        )

    @property
    def new_epochs(self) -> pd.DatetimeIndex:
        """Those that the model has not seen."""
        return self.epochs[len(self.seen) :]

    def __call__(self, part: tuple[Partition, int]) -> Points:
        """A part's points with their new values. Refuses values that differ from those seen before."""
        points, first = part[0].load(), part[1]
        values = np.array(
            np.memmap(self.path, float, "r", shape=self.shape)[first : first + len(points.ids)].T
        )
        earlier = _finished(points.values, values, self.seen, self.cut)
        again, before = values[: len(self.seen)], earlier[self.seen]
        changed = ~np.isnan(again) & ~np.isclose(again, before, rtol=1e-6, atol=0)
        if changed.any():
            epoch, point = np.argwhere(changed)[0]
            was = "missing" if np.isnan(before[epoch, point]) else f"{before[epoch, point]:g}"
            raise InputError(
                f"{self.name}: the value of {listing([points.ids[point]])} at {self.epochs[epoch]} has "
                f"changed since the model saw it, from {was} to {again[epoch, point]:g}. If the record was "
                "reprocessed, analyze it anew; otherwise give only the new epochs."
            )
        return replace(points, values=np.vstack([earlier, values[len(self.seen) :]]))

    def notes(self) -> list[str]:
        """Sentences on what was skipped and what was missing."""
        notes = [f"{len(self.seen)} epochs had been seen before and were skipped."] * bool(len(self.seen))
        notes += ["There are no new epochs."] * (not len(self.new_epochs))
        return notes + [f"{self.absent} of the model's points have no new values."] * bool(self.absent)


def _finished(record: np.ndarray, given: np.ndarray, seen: np.ndarray, cut: int) -> np.ndarray:
    """Take one differing value at the epoch `cut` as the whole of one that was read before its line ended."""
    if cut not in seen:
        return record
    again = given[: len(seen)][seen == cut][0]
    differs = ~np.isnan(again) & (again != record[cut])
    return np.vstack([record[:cut], np.where(differs, again, record[cut])]) if differs.sum() == 1 else record


def _names(partition: Partition) -> pd.Index:
    return partition.load().ids.astype(str)
