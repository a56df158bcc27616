"""Tables with a row per epoch, or with a row per value, which are read whole."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from jaxnorm.errors import InputError
from jaxnorm.io import options
from jaxnorm.io.cells import Rows, blank_codes, factorize
from jaxnorm.io.clock import Clock
from jaxnorm.io.dates import disagreement, merge_repeats
from jaxnorm.io.environment import default_drivers, drivers_in
from jaxnorm.io.header import ID_KEYS
from jaxnorm.io.layout import Chunk, Layout
from jaxnorm.io.names import Unclear, find_columns, first_named, key, listed, quoted, split_unit
from jaxnorm.io.options import Options
from jaxnorm.io.products import Product
from jaxnorm.io.quantities import are_units, length_in, to_millimetres
from jaxnorm.io.roles import POINT, UNCLEAR, Roles, assign_roles
from jaxnorm.io.source import Source, inside, split, with_coordinates, with_geometry, with_pass_time
from jaxnorm.io.table import Table
from jaxnorm.io.timeline import Readings
from jaxnorm.io.zones import DAY, are_days, stated_zone

THERMOMETER = "thermometer"  # the attribute that names a point's own column of temperature
_VALUE = re.compile(r"value|wert|los|d|(los)?(disp|displacement|deformation)(mm|cm|m)?")


def open_tall(table: Table, clock: Clock, product: Product, given: Options) -> Source:
    """Read a table with a column of times: its other columns are points, or one of them names the point."""
    excluded = find_columns(table.names, given.exclude, table.source)
    named = first_named(table.names, ID_KEYS)
    readings = Readings.of(table, product, clock, given, [] if named is None else [named])
    measured, text = ([c for c in cs if c not in excluded] for cs in (readings.measured, readings.text))
    candidates = [c for c in (named, *text) if c is not None and c not in (*clock.columns, *excluded)]
    id_column = _id_column(readings.rows, readings.times, candidates, measured)
    label = table.names[clock.date[0]] if len(clock.date) == 1 and not clock.elapsed else ""
    layout = Layout(
        table.source,
        product.name,
        # Times are written in UTC, so the label must not state the zone that they had.
        time_label=label if label and not stated_zone(label, "") else "time",
        date_format=readings.dates.format,
        notes=readings.notes,
        unfinished=table.unfinished,
    )
    if id_column is None:
        return _by_epoch(readings, excluded, given, layout)
    times, utc = readings.in_utc(0 * DAY, factorize(readings.rows.raw(id_column))[1])
    columns = [c for c in sorted(measured + text) if c != id_column]
    times, chunk, layout = _by_value(readings, times, id_column, columns, given, replace(layout, utc=utc))
    epochs, layout = with_pass_time(times, layout, given.pass_time)
    return Source(epochs, layout, split(chunk), given)


def _id_column(rows: Rows, times: np.ndarray, candidates: list[int], measured: list[int]) -> int | None:
    """The column that tells apart rows with the same date, in a table with a row per value."""
    epochs = len(np.unique(times))
    for column in candidates:
        ids = rows.text(column)
        pairs = pl.DataFrame({"time": times, "id": ids}).n_unique()
        named = key(rows.names[column]) in ID_KEYS
        if pairs >= 1.2 * epochs and ids.null_count() < 0.5 * len(ids):
            return column
        # Sensors that log on their own clocks share no dates.
        several = column not in measured and 1 < ids.n_unique() <= len(ids) // 2
        values = [c for c in measured if c != column]
        one_value = len(values) == 1 and (column not in measured or ids.n_unique() == 1)
        if named and (several or (one_value and _VALUE.fullmatch(key(rows.names[values[0]])))):
            return column
    return None


def _convert(table: Table, column: int, given: Options) -> tuple[str, float, str | None]:
    """A column's name, factor and unit once lengths are in mm. A name never keeps a unit that is wrong."""
    name, stated = table.names[column], table.unit(column)
    scale, unit = to_millimetres(stated or length_in(table.preamble) or given.units)
    bare, in_name = split_unit(name)
    return f"{bare} (mm)" if scale != 1 and stated and stated == in_name else name, scale, unit


def _points(readings: Readings, roles: Roles, excluded: list[int], given: Options) -> list[int]:
    """The columns to analyze: those that the user named, or else those whose role is to be a point."""
    table = readings.table
    if given.points:
        return sorted(find_columns(table.names, given.points, table.source))
    for column in readings.text:
        cells = readings.rows.text(column).drop_nulls()
        measured = cells.str.contains(r"^[-+−]?\d+([.,]\d+)? ?[cmµ]?m$")
        if cells.n_unique() > 2 and measured.sum() > len(cells) / 2:
            raise InputError(
                f"{table.source}: the column {quoted(table.names[column])} has units in its cells, as in "
                f"{quoted(cells.filter(measured)[0])}. Put the unit in the column's name, as in 'P1 (mm)'."
            )
    points, unclear = ([c for c in roles.having(role) if c not in excluded] for role in (POINT, UNCLEAR))
    if unclear and points:
        raise Unclear(
            f"{table.source}: {listed(table.names[c] for c in unclear)} could be points or temperatures. "
            "Name the points with --points (points=), or give the columns their units, as in 'T1 (°C)'.",
            {
                "points": [table.names[c] for c in points],
                "drivers": [table.names[c] for c in excluded or unclear],
            },
        )
    if not (points or unclear):
        others = [table.names[c] for c in roles.of if c not in excluded]
        seen = " ".join(roles.note(table, [])) or "Cells must hold numbers alone, without units."
        raise Unclear(
            f"{table.source} has no column of numbers to analyze among {listed(table.names)}. {seen}",
            {"points": others[:1]},
        )
    return points or unclear


def _by_epoch(readings: Readings, excluded: list[int], given: Options, layout: Layout) -> Source:
    table = readings.table
    roles = assign_roles(readings, readings.measured, given.roles)
    columns = _points(readings, roles, excluded, given)
    names, scales, units = zip(*(_convert(table, column, given) for column in columns), strict=True)
    points = pd.Index(names, dtype=str, name="point")
    if points.has_duplicates:
        raise InputError(
            f"{table.source}: the column name {quoted(points[points.duplicated()][0])} is a duplicate. "
            "Give each point its own name."
        )
    values = readings.values(columns)
    notes = [*layout.notes, *blank_codes(values), *([] if given.points else roles.note(table, columns))]
    if text := [table.names[c] for c in readings.text]:
        notes.append(f"Columns of text were left out: {listed(text)}.")
    if means := are_days(readings.times) and readings.are_means(roles.having(POINT)):
        notes.append(
            "The logger stamps a day's mean at its end, so each was moved to the day that it covers."
        )
    times, utc = readings.in_utc(int(means) * DAY)
    times, values = merge_repeats(times, values * scales, names, readings.rows.place)
    if converted := [name for name, scale in zip(names, scales, strict=True) if scale != 1]:
        notes.append(f"Converted to mm: {listed(converted, 10)}.")
    own, drivers = default_drivers(readings, roles, columns), None
    if own:
        with suppress(InputError):  # a faulty thermometer matters only once it is asked for
            drivers = drivers_in(readings, roles, own, None)
    attributes = pd.DataFrame(dict(table.site), index=points)
    if roles.thermometers:
        paired = {point: table.names[sensor] for point, sensor in roles.thermometers.items()}
        attributes[THERMOMETER] = [paired.get(column) for column in columns]
    layout = replace(
        with_coordinates(layout, list(table.site)).with_units(dict(zip(names, units, strict=True))),
        utc=utc,
        notes=tuple(notes),
        roles=tuple((table.names[c], role) for c, role in (roles.of | dict.fromkeys(columns, POINT)).items()),
        drivers=tuple(table.names[column] for column in own),
    )
    epochs, layout = with_pass_time(times, layout, given.pass_time)
    # The points were matched, and checked, by name.
    selection = replace(given, points=None)
    return Source(epochs, layout, split(Chunk.of(points, values, attributes)), selection, drivers=drivers)


def _by_value(
    readings: Readings, times: np.ndarray, id_column: int, columns: list[int], given: Options, layout: Layout
) -> tuple[np.ndarray, Chunk, Layout]:
    table, rows = readings.table, readings.rows
    ids = rows.text(id_column)
    if ids.has_nulls():
        raise InputError(
            f"{rows.place(ids.is_null().arg_true()[0])}: the row names no point. Name it, or delete it."
        )
    first, point = factorize(ids)
    points = pd.Index(ids.gather(first).to_numpy(), dtype=str, name="point")
    unit_column = next((c for c in readings.text if are_units(table.names[c], rows.text(c).unique())), None)
    if unit_column is not None:
        scale, units = _units_by_row(rows, unit_column, ids, point)
        rows = replace(rows, frame=rows.frame.with_columns(units))
    steady = [c for c in columns if rows.raw(c).eq_missing(rows.raw(c).gather(first[point])).all()]
    value = _value_column(readings, [c for c in columns if c not in steady] or columns)
    heads = replace(rows, frame=rows.frame[first])
    attributes = heads.attributes({c: heads.kind(c) for c in steady if c != value})
    if unit_column is None:
        label, scale, unit = _convert(table, value, given)
        layout = replace(layout, unit=unit).with_named_units(points)
    else:
        label = split_unit(table.names[value])[0]
        layout = layout.with_units(dict(zip(points, heads.text(unit_column), strict=True)))

    layout = with_geometry(layout, table, list(attributes.select_dtypes("number").columns))
    keep = points.isin(given.points) if given.points else np.ones(len(points), bool)
    if given.bbox and layout.x:
        keep &= inside(given.bbox, *attributes[[layout.x, layout.y]].to_numpy(float, na_value=np.nan).T)
    cells = readings.values([value])[:, 0]
    scales = np.broadcast_to(scale, cells.shape)
    if keep.any() and not keep.all():  # other points may have epochs of their own, which take room
        chosen = keep[point]
        rows, ids, times, cells = rows.filter(chosen), ids.filter(chosen), times[chosen], cells[chosen]
        scales = scales[chosen]
        point, points, attributes = (np.cumsum(keep) - 1)[point[chosen]], points[keep], attributes[keep]

    epochs, epoch = np.unique(times, return_inverse=True)
    remedy = "The points share few epochs: round their times to common ones, or choose some with --points."
    size, free = len(epochs) * len(points), 4 * options.FREE_CELLS  # a number takes less room than text
    options.check_sparse(table.source, size, len(cells), "epochs x points", remedy, free)
    known = np.flatnonzero(~np.isnan(cells))
    values = np.full((len(epochs), len(points)), np.nan)
    values[epoch[known[::-1]], point[known[::-1]]] = cells[known[::-1]]
    if len(clash := known[values[epoch[known], point[known]] != cells[known]]):
        row = int(clash[0])
        both = np.array([values[epoch[row], point[row]], cells[row]])
        raise disagreement(rows.place(row), times[row], ids[row], both)

    notes = [*layout.notes, *blank_codes(values)]
    if unused := [table.names[c] for c in columns if c != value and c not in steady]:
        notes.append(f"Values are from {quoted(table.names[value])}. Left out: {listed(unused)}.")
    if (scales != 1).any():
        notes.append("Values were converted to mm.")
        values[epoch[known], point[known]] *= scales[known]
    layout = replace(layout, orientation="long", point_label=table.names[id_column], value_label=label)
    if layout.units:
        layout = layout.with_named_units(points)  # those that were chosen may share one
    chunk = Chunk.of(points, values, attributes)
    return epochs, chunk if keep.any() else chunk.take(slice(0)), replace(layout, notes=tuple(notes))


def _units_by_row(rows: Rows, column: int, ids: pl.Series, point: np.ndarray) -> tuple[Any, pl.Series]:
    """Return each row's factor to mm and its unit after that. A blank cell has its point's unit."""
    filled = pl.first().forward_fill().backward_fill().over(pl.Series(point))
    stated = rows.text(column).to_frame().select(filled).to_series()
    first, at = factorize(stated.fill_null(""))
    scales, units = zip(*map(to_millimetres, stated.gather(first)), strict=True)
    after = pl.Series(stated.name, units, pl.String).gather(at)
    changed = after.ne_missing(after.gather(np.unique(point, return_index=True)[1][point]))
    if changed.any():
        row = changed.arg_true()[0]
        raise InputError(
            f"{rows.place(row)}: the unit of {quoted(ids[row])} changes to {quoted(stated[row])}. "
            "Give each quantity that it measures a name of its own."
        )
    return np.array(scales)[at], after


def _value_column(readings: Readings, columns: list[int]) -> int:
    table = readings.table
    numbers = [c for c, count in zip(columns, readings.rows.count_kinds(columns)[0], strict=True) if count]
    if len(numbers) > 1:
        roles = assign_roles(readings, numbers)
        numbers = roles.having(POINT, UNCLEAR) or numbers
    named = [c for c in numbers if _VALUE.fullmatch(key(table.names[c]))]
    if len(named or numbers) != 1:
        raise InputError(
            f"{table.source} has a row per point and date, but {len(numbers)} columns could hold the values "
            f"({listed(table.names[c] for c in numbers or columns)}). Name the one that does 'value'."
        )
    return (named or numbers)[0]
