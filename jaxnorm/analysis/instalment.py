"""Sort an instalment of readings into the parts of a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from jaxnorm import io
from jaxnorm.analysis.engine import Engine
from jaxnorm.analysis.judge import Points
from jaxnorm.analysis.judges import of_one_unit
from jaxnorm.analysis.merging import Accept, Alterations, Merger
from jaxnorm.analysis.model import Model, Partition
from jaxnorm.analysis.saving import InScratch
from jaxnorm.core.record import listing
from jaxnorm.errors import InputError
from jaxnorm.settings import FEWEST_READINGS, SHARED_FROM_POINTS


@dataclass(frozen=True, eq=False)
class Extended:
    """A part of the model with its new values, which wait in a file so that memory does not grow."""

    partition: Partition
    merger: Merger
    path: Path  # a row of values for each of the model's points
    first: int  # the number of the part's first point

    def load(self) -> Points:
        """Return the points with their values at all the epochs."""
        return self._merged()[0]

    def alterations(self) -> Alterations:
        """Say what the new values do to the old ones, or refuse them."""
        return self._merged()[1]

    def _merged(self) -> tuple[Points, Alterations]:
        points, width = self.partition.load(), len(self.merger.new)
        given = np.fromfile(self.path, float, len(points.ids) * width, offset=8 * width * self.first)
        values, alterations = self.merger(points.ids, points.values, given.reshape(len(points.ids), width).T)
        return replace(points, values=values), alterations


@dataclass(frozen=True, eq=False)
class _AsPart:
    partition: Partition

    def read(self) -> io.Chunk:
        points = self.partition.load()
        return io.Chunk(points.ids, points.values, points.attributes)


@dataclass(frozen=True, eq=False)
class Instalment:
    """A model's record with an instalment merged into it.

    Attributes:
        epochs: All of them.
        rows: Those that are new, or at which a value was added or altered.
        partitions: The model's points, and then any that are added.
        points: How many there are.
        absent: How many of the model's own the instalment lacks.
        added: Whether it brings new ones.
        sample: The model's sample at all the epochs.
        layout: The model's, with what the instalment adds to it.
        notes: Sentences on what it brought.
    """

    epochs: pd.DatetimeIndex
    rows: np.ndarray
    partitions: list[Partition]
    points: int
    absent: int
    added: bool
    sample: pd.DataFrame
    layout: io.Layout
    notes: list[str]

    @classmethod
    def read(
        cls, model: Model, source: io.Source, accept: Accept, scratch: Path, engine: Engine
    ) -> "Instalment":
        """Merge a source's readings, in any order of time, for all the points or for some."""
        old, name = model.timeline.epochs, source.layout.source
        epochs = old.union(source.epochs).rename(old.name)
        places = epochs.get_indexer(old), epochs.get_indexer(source.epochs)
        merger = Merger(name, epochs, *places, accept, model.layout.unfinished)
        names = list(engine.map(_names, model.partitions, "Opening the model"))
        known, path = names[0].append(names[1:]), scratch / "values"
        given, strangers, notes = _sorted_into(path, known, model, source, merger)
        added = pd.Index([]).append([ids for ids, _ in strangers]) if strangers else pd.Index([])
        if not given.any() and len(added) >= max(len(known), 2):
            raise InputError(
                f"{name} has only unknown points, such as {listing(added, 3)}, where the model has "
                f"{listing(known, 3)}. Check that it is the same structure, with the same names."
            )
        starts = np.cumsum([0, *map(len, names[:-1])]).tolist()
        parts = [
            Extended(part, merger, path, first) for part, first in zip(model.partitions, starts, strict=True)
        ]
        stored = np.memmap(path, float, "r", shape=(len(known), len(source.epochs)))
        sampled = stored[known.get_indexer(model.sample.columns.astype(str))].T
        sample = pd.DataFrame(
            merger(model.sample.columns, model.sample.to_numpy(), sampled)[0], epochs, model.sample.columns
        )
        _check_clock(name, sample, merger)

        touched, layout = ~epochs.isin(old), _merged_layout(model, source, known, given, added)
        if source.epochs[0] <= old[-1]:
            altered = list(engine.map(Extended.alterations, parts, "Comparing"))
            touched |= np.any([own.touched for own in altered], axis=0)
            notes += _told(altered, layout, accept)
        if len(added):
            touched[merger.new] = True
            notes.append(f"New points were added: {listing(added)}.")
        if absent := int((~given).sum()):
            notes.append(f"{absent:,} of the model's points are not in {name}.")
        notes += ["There are no new readings."] * (not touched.any())
        partitions = [*parts, *(part for _, part in strangers)]
        return cls(
            epochs,
            np.flatnonzero(touched),
            partitions,
            len(known) + len(added),
            absent,
            bool(len(added)),
            sample,
            layout,
            notes,
        )

    @classmethod
    def none(cls, model: Model) -> "Instalment":
        """Return the model's record as it is."""
        count, rows = sum(len(_names(part)) for part in model.partitions), np.zeros(0, int)
        return cls(
            model.timeline.epochs,
            rows,
            list(model.partitions),
            count,
            0,
            False,
            model.sample,
            model.layout,
            [],
        )

    @property
    def source(self) -> io.Source:
        """The whole record, to learn from again."""
        return io.Source(self.epochs, self.layout, [_AsPart(partition) for partition in self.partitions])


def _sorted_into(
    path: Path, known: pd.Index, model: Model, source: io.Source, merger: Merger
) -> tuple[np.ndarray, list[tuple[pd.Index, Partition]], list[str]]:
    """Write the values of the model's points to a file, in its order.

    Returns marks on the points that were given, parts with any new points, and the reader's notes.
    """
    shape, given, hashes = (len(known), len(source.epochs)), np.zeros(len(known), bool), []
    strangers: list[tuple[pd.Index, Partition]] = []
    others, notes = (
        [column for column, role in model.layout.roles if role != "point"],
        list(source.layout.notes),
    )
    with path.open("wb") as file:
        file.truncate(8 * shape[0] * shape[1])
    for part in source.parts:
        chunk = part.read()
        hashes.append(chunk.hashes())
        notes += chunk.notes
        # Compared as text, since a file cannot tell 7 from "7".
        rows = known.get_indexer(chunk.points.astype(str))
        _write_rows(path, shape[1], rows[rows >= 0], chunk.values.T[rows >= 0])
        given[rows[rows >= 0]] = True
        if len(unknown := np.flatnonzero((rows < 0) & ~chunk.points.isin(others))):
            columns = model.partitions[0].load().attributes.columns
            for run in of_one_unit(chunk.take(unknown), source.layout):
                values = np.full((len(merger.epochs), len(run.points)), np.nan)
                values[merger.new] = run.values
                points = Points(run.points, run.attributes.reindex(columns=columns), values, (), {})
                strangers.append(
                    (run.points, InScratch.of(points, path.with_name(f"added-{len(strangers)}")))
                )
    io.check_points(source, hashes)
    for rows in np.array_split(np.flatnonzero(~given), len(model.partitions)):
        _write_rows(path, shape[1], rows, np.full((len(rows), shape[1]), np.nan))
    return given, strangers, list(dict.fromkeys(notes))


def _write_rows(path: Path, width: int, rows: np.ndarray, values: np.ndarray) -> None:
    """Write each run of neighbouring rows at once. A memory map would crash on a full disk."""
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
    with path.open("r+b") as file:
        for start, stop in zip(starts, [*starts[1:], len(rows)][: len(starts)], strict=True):
            file.seek(8 * width * int(rows[start]))
            file.write(values[start:stop].tobytes())


def _merged_layout(
    model: Model, source: io.Source, known: pd.Index, present: np.ndarray, added: pd.Index
) -> io.Layout:
    """Keep the model's layout and units, and refuse a point that comes in another unit than before."""
    held, given = model.layout, source.layout
    latest = given if source.epochs[-1] >= model.timeline.epochs[-1] else held
    layout = replace(held, source=given.source, notes=(), unfinished=latest.unfinished)
    for point in known[present][: None if held.units or given.units else 1]:
        if (was := held.unit_of(point)) and (now := given.unit_of(point)) and was != now:
            raise InputError(
                f"{given.source} gives {listing([point])} in {now}, but the model has it in {was}."
            )
    units = {str(point): given.unit_of(point) or held.unit for point in added}
    if all(unit == held.unit for unit in units.values()):
        return layout
    return layout.with_units({point: held.unit_of(point) for point in known} | units)


def _check_clock(name: str, sample: pd.DataFrame, merger: Merger) -> None:
    """Refuse late epochs that only repeat their neighbours, as the same file read in another zone does."""
    late, values = np.setdiff1d(merger.new[merger.new < merger.old[-1]], merger.old), sample.to_numpy()
    for side in (-1, 0):
        neighbour = merger.old[(np.searchsorted(merger.old, late) + side).clip(0)]
        seen = ~np.isnan(values[late])
        same = values[late][values[late] == values[neighbour]]
        if len(same) >= max(FEWEST_READINGS, 0.9 * seen.sum()) and len(np.unique(same)) >= SHARED_FROM_POINTS:
            raise InputError(
                f"{name}: the readings at {sample.index[late[0]]} repeat those that the model has at "
                f"{sample.index[neighbour[0]]}, and so on. Check the time of day and the zone."
            )


def _told(altered: list[Alterations], layout: io.Layout, accept: Accept) -> Iterator[str]:
    if late := sum(own.late for own in altered):
        yield f"Late readings added at epochs up to the model's last: {late:,}."
    if not (count := sum(own.differing for own in altered)):
        return
    size, point, epoch = max(
        (own.largest for own in altered if own.largest), key=lambda largest: abs(largest[0])
    )
    unit = layout.unit_of(point) or "units"
    yield (
        f"Values replaced: {count:,}. The largest change is {size:+.4g} {unit}, at {listing([point])} on "
        f"{epoch:%Y-%m-%d}."
    )
    if accept == "release" and not layout.units:
        scatter = np.median(np.concatenate([own.scatter for own in altered]))
        yield (
            "Readings outside the release were moved to its reference. Apart from that reference, it differs "
            f"from the earlier values by {scatter:.2g} {unit} (root mean square, at the median point)."
        )


def _names(partition: Partition) -> pd.Index:
    return partition.load().ids.astype(str)
