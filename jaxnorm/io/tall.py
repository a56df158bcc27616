"""Tables with a row per epoch, or with a row per value, which are read whole."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl

from jaxnorm.errors import InputError
from jaxnorm.io import options
from jaxnorm.io.cells import Rows, blank_codes, factorize
from jaxnorm.io.dates import disagreement, merge_repeats, to_utc
from jaxnorm.io.layout import Chunk, Layout
from jaxnorm.io.names import find_columns, first_named, key, listed, quoted, split_unit
from jaxnorm.io.options import Options
from jaxnorm.io.products import Product, to_millimetres
from jaxnorm.io.source import Source, inside, split, with_coordinates, with_pass_time
from jaxnorm.io.table import Table
from jaxnorm.io.timeline import Clock, measured_columns, read_rows, read_values
from jaxnorm.io.wide import ID_KEYS

_VALUE = re.compile(r"value|wert|los|d|(los)?(disp|displacement|deformation)(mm|cm|m)?")


def open_tall(table: Table, clock: Clock, product: Product, given: Options) -> Source:
    skip = [*clock.columns, *find_columns(table.names, given.exclude, table.source)]
    named = first_named(table.names, ID_KEYS)
    rows = read_rows(table, clock, [] if named is None else [named])
    dates = clock.read(rows, given.dayfirst)
    measured, text = measured_columns(table, rows, skip)
    id_column = _id_column(
        rows, dates.times, [c for c in (named, *text) if c is not None and c not in skip], measured
    )
    series = None if id_column is None else factorize(rows.raw(id_column))[1]
    times, utc = to_utc(dates, given.zone or product.zone, rows.place, series)
    label = table.names[clock.date[0]] if len(clock.date) == 1 else ""
    layout = Layout(table.source, product.name, time_label=label or "time", date_format=dates.format, utc=utc)
    if id_column is None:
        notes = [f"Columns of text were left out: {listed(table.names[c] for c in text)}."] if text else []
        times, chunk, layout = _by_epoch(table, rows, times, measured, product, given, layout)
    else:
        columns = [c for c in sorted(measured + text) if c != id_column]
        times, chunk, layout, notes = _by_value(table, rows, times, id_column, columns, given, layout)
    layout = replace(layout, notes=(*layout.notes, *notes))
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
    scale, unit = to_millimetres(stated or given.units)
    bare, in_name = split_unit(name)
    return f"{bare} (mm)" if scale != 1 and stated and stated == in_name else name, scale, unit


def _by_epoch(
    table: Table,
    rows: Rows,
    times: np.ndarray,
    columns: list[int],
    product: Product,
    given: Options,
    layout: Layout,
) -> tuple[np.ndarray, Chunk, Layout]:
    if given.points:
        columns = sorted(find_columns(table.names, given.points, table.source))
    if not columns:
        raise InputError(
            f"{table.source} has no column of numbers to analyze among {listed(table.names)}. "
            "Cells must hold numbers alone, without units."
        )
    names, scales, units = zip(*(_convert(table, column, given) for column in columns), strict=True)
    points = pd.Index(names, dtype=str, name="point")
    if points.has_duplicates:
        raise InputError(
            f"{table.source}: the column name {quoted(points[points.duplicated()][0])} is a duplicate. "
            "Give each point its own name."
        )
    values = read_values(rows, columns, product.missing)
    notes = list(blank_codes(values))
    times, values = merge_repeats(times, values * scales, names, rows.place)
    if converted := [name for name, scale in zip(names, scales, strict=True) if scale != 1]:
        notes.append(f"Converted to mm: {listed(converted, 10)}.")
    unit = units[0] if len(set(units)) == 1 else None
    return times, Chunk.of(points, values), replace(layout, unit=unit, notes=tuple(notes))


def _by_value(
    table: Table,
    rows: Rows,
    times: np.ndarray,
    id_column: int,
    columns: list[int],
    given: Options,
    layout: Layout,
) -> tuple[np.ndarray, Chunk, Layout, list[str]]:
    ids = rows.text(id_column)
    if ids.has_nulls():
        raise InputError(
            f"{rows.place(ids.is_null().arg_true()[0])}: the row names no point. Name it, or delete it."
        )
    first, point = factorize(ids)
    points = pd.Index(ids.gather(first).to_numpy(), dtype=str, name="point")
    steady = [c for c in columns if rows.raw(c).eq_missing(rows.raw(c).gather(first[point])).all()]
    value = _value_column(table, rows, [c for c in columns if c not in steady] or columns)
    heads = replace(rows, frame=rows.frame[first])
    attributes = heads.attributes({c: heads.kind(c) for c in steady if c != value})

    epochs, epoch = np.unique(times, return_inverse=True)
    remedy = "Resample the points to common epochs."
    options.check_size(
        table.source, len(epochs) * len(points), options.MAX_WHOLE_VALUES, "epochs x points", remedy
    )
    cells = rows.numbers([value])[0]
    known = np.flatnonzero(~np.isnan(cells))
    values = np.full((len(epochs), len(points)), np.nan)
    values[epoch[known[::-1]], point[known[::-1]]] = cells[known[::-1]]
    if len(clash := known[values[epoch[known], point[known]] != cells[known]]):
        row = int(clash[0])
        both = np.array([values[epoch[row], point[row]], cells[row]])
        raise disagreement(rows.place(row), times[row], ids[row], both)

    notes = list(blank_codes(values))
    if unused := [table.names[c] for c in columns if c != value and c not in steady]:
        notes.append(f"Values are from {quoted(table.names[value])}. Left out: {listed(unused)}.")
    label, scale, unit = _convert(table, value, given)
    if scale != 1:
        notes.append("Values were converted to mm.")
    layout = replace(
        layout, orientation="long", point_label=table.names[id_column], value_label=label, unit=unit
    )
    layout = with_coordinates(layout, list(attributes.select_dtypes("number").columns))
    keep = points.isin(given.points) if given.points else np.ones(len(points), bool)
    if given.bbox and layout.x:
        keep &= inside(given.bbox, *attributes[[layout.x, layout.y]].to_numpy(float, na_value=np.nan).T)
    return epochs, Chunk.of(points, values * scale, attributes).take(np.flatnonzero(keep)), layout, notes


def _value_column(table: Table, rows: Rows, columns: list[int]) -> int:
    numbers = [c for c, count in zip(columns, rows.count_kinds(columns)[0], strict=True) if count]
    named = [c for c in numbers if _VALUE.fullmatch(key(table.names[c]))]
    if len(named or numbers) != 1:
        raise InputError(
            f"{table.source} has a row per point and date, but {len(numbers)} columns could hold the values "
            f"({listed(table.names[c] for c in numbers or columns)}). Name the one that does 'value'."
        )
    return (named or numbers)[0]
