"""Tables with a row per time: finding and reading their dates and their columns of numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from jaxnorm.errors import InputError
from jaxnorm.io.cells import Rows, factorize
from jaxnorm.io.dates import Dates, parse_dates, spellings
from jaxnorm.io.header import DATE_PARTS, TIME_KEYS
from jaxnorm.io.names import first_named, key, listed
from jaxnorm.io.table import Table

_HOUR_KEYS = ("hour", "hh", "hr")
# Counters, station numbers and quality flags are numbers, but measure nothing.
_BOOKKEEPING = re.compile(
    r"|unnamed\d+|id|record|index|row|n[or]|stn|stationsid|station|locationid|qn\d*|eor|expver|number"
    r"|comments?|notes?|remarks?|\w+attributes|\w+source"
)


@dataclass(frozen=True)
class Clock:
    """The columns that tell the time: a date or year, month and day; then any time, or hour and minute."""

    date: tuple[int, ...]
    time: tuple[int, ...] = ()

    @property
    def columns(self) -> tuple[int, ...]:
        return self.date + self.time

    def read(self, rows: Rows, dayfirst: bool | None) -> Dates:
        if len(self.date) == 1 and rows.raw(self.date[0]).dtype.is_temporal() and not self.time:
            return parse_dates(rows.raw(self.date[0]), rows.place, dayfirst)
        date, *rest = [rows.text(column) for column in self.date]
        for part in rest:
            date = date + "-" + part.str.zfill(2)
        if self.time:
            time = [rows.text(column).str.zfill(2) for column in self.time]
            if not time[0].str.contains(":").any():
                time = [time[0] + ":" + (time[1] if time[1:] else "00")]
            date = date.str.replace(r"[ T]00:00:00(\.0+)?$", "") + " " + time[0]
        first, at = factorize(date)  # a long table repeats each date
        dates = parse_dates(date.gather(first), lambda i: rows.place(int(first[i])), dayfirst)
        return Dates(dates.times[at], dates.aware[at], dates.format)


def find_clock(table: Table) -> Clock | None:
    sample, names = table.sample, table.names
    hour, minute = first_named(names, _HOUR_KEYS), first_named(names, ("minute", "min"))
    split = () if hour is None else (hour,) if minute is None else (hour, minute)
    head = sample.frame.head(5).drop("row").select(pl.all().cast(pl.String).str.strip_chars()).rows()
    dated, timed = [], []
    for column, cells in enumerate(zip(*head, strict=True)):
        filled = [cell for cell in cells if cell]
        if 2 * sum(bool(spellings(cell)) for cell in filled) >= max(1, len(filled)):
            dated.append(column)
        elif filled and all(re.fullmatch(r"\d\d?:\d\d(:[\d.]+)?( ?[AaPp][Mm])?", cell) for cell in filled):
            timed.append(column)
    named = first_named([names[column] for column in dated], TIME_KEYS)
    if named is None and table.has(*DATE_PARTS):
        keys = list(map(key, names))
        return Clock(tuple(map(keys.index, DATE_PARTS)), split or tuple(timed[:1]))
    if not dated:
        unix = first_named(names, TIME_KEYS)
        return None if unix is None else Clock((unix,))
    date = dated[named or 0]
    if any(re.search(r":(?!00(:00)?(\.0+)?$)\d\d", row[date] or "") for row in head):
        return Clock((date,))
    return Clock((date,), tuple(timed[:1]) or split)


def no_dates(table: Table) -> InputError:
    return InputError(
        f"{table.source}: found no dates in the columns {listed(table.names, 12)}. "
        "Give dates such as 2020-12-31 either in a column or as the column names."
    )


def read_rows(table: Table, clock: Clock, text: Sequence[int] = ()) -> Rows:
    """All rows, reading as numbers the columns whose first cells are numbers."""
    others = [column for column in range(len(table.names)) if column not in (*clock.columns, *text)]
    _, words = table.sample.count_kinds(others)
    return table.read([column for column, count in zip(others, words, strict=True) if not count])


def measured_columns(table: Table, rows: Rows, skip: Sequence[int]) -> tuple[list[int], list[int]]:
    """The columns that hold measurements, and those that hold text.

    A column of numbers with some text in it counts as measured, so that reading it refuses that text.
    """
    columns = [i for i, name in enumerate(table.names) if i not in skip]
    numbers, words = rows.count_kinds(columns)
    measured: list[int] = []
    text: list[int] = []
    for column, n, w in zip(columns, numbers, words, strict=True):
        if not table.names[column] and column and n:
            raise InputError(
                f"{table.source}: column {column + 1} has values but no name. Name or delete it."
            )
        if not _BOOKKEEPING.fullmatch(key(table.names[column])):
            (measured if 10 * n >= w else text).append(column)
    return measured, text


def read_values(rows: Rows, columns: Sequence[int], missing: Sequence[float]) -> np.ndarray:
    """Rows x columns, with the product's codes for missing values as gaps."""
    values = rows.numbers(columns).T
    values[np.isin(values, missing)] = np.nan
    return values
