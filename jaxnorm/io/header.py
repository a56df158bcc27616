"""Finding the header of a table below titles, legends and blank lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jaxnorm.io.cells import MISSING, NUMBER
from jaxnorm.io.dates import spellings, split_label
from jaxnorm.io.names import first_named, key, split_unit

TIME_KEYS = (
    *("timestamp", "datetime", "dateandtime", "validtime", "messdatum", "date", "yyyymmdd", "datum"),
    *("epoch", "fecha", "data", "time", "dateutc", "timeutc", "zeit", "day"),
)
DATE_PARTS = ("year", "month", "day")
_UNITS = re.compile(r"[(\[].*[)\]]|[mcµu]?m|°?[CFK]|deg ?[CF]|%|hz|ts", re.IGNORECASE)

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    """Which of the given rows names the columns, where the data start, and any row of units between."""

    row: int
    data: int
    units: Row = ()


def find_header(rows: Sequence[Row]) -> Header | None:
    """The header among the first non-empty rows of a file: the one with dates in it, or above dates."""
    for i, row in enumerate(rows):
        if len(row) < 2:
            continue
        below = rows[i + 1 : i + 4]
        if set(DATE_PARTS) <= set(map(key, row)):
            return _with_units(rows, i)
        dated = [j for j, cell in enumerate(row) if spellings(cell)]
        repeated = [j for j in dated if all(_is_date(other, j) for other in below[:1])]
        if i and repeated and (header := _above(rows, i, repeated)) is not None:
            return _with_units(rows, header)
        labels = [j for j, cell in enumerate(row) if split_label(split_unit(cell)[0])]
        if labels and _heads_values(row, labels, below):
            return _with_units(rows, i)
    return None


def _is_date(row: Row, column: int) -> bool:
    return column < len(row) and bool(spellings(row[column]))


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell.lower() in MISSING


def _heads_values(row: Row, labels: list[int], below: Sequence[Row]) -> bool:
    """Whether the dates in `row` are column names, rather than part of a title or of the data."""
    if not below or sum(map(bool, row)) < sum(map(bool, below[0])) - 2:
        return False
    cells = [other[j] for other in below for j in labels if j < len(other)]
    named_time = first_named(below[0], TIME_KEYS) is not None
    under = [below[0][j] for j in labels if j < len(below[0])]
    if not under or any(map(spellings, under)) or (named_time and len(labels) < 3):
        return False
    if len(labels) == 1 and any(map(NUMBER.fullmatch, (c for j, c in enumerate(row) if j != labels[0]))):
        return False
    return 2 * sum(map(_is_value, cells)) > len(cells) and any(
        sum(map(bool, other)) > 1 and any(map(NUMBER.fullmatch, other)) for other in below[:2]
    )


def _above(rows: Sequence[Row], first: int, dated: list[int]) -> int | None:
    """The row that names the columns of the data that start at `first`."""
    wide_enough = max(2, sum(map(bool, rows[first])) // 2)
    candidates = [i for i in reversed(range(first)) if len(rows[i]) >= wide_enough and any(rows[i][1:])]
    for i in candidates:
        if any(key(rows[i][j]) in TIME_KEYS for j in dated if j < len(rows[i])):
            return i
    words = [
        i for i in candidates if not any(_is_date(rows[i], j) for j in dated) and not _are_units(rows[i])
    ]
    return next((i for i in words if not any(map(NUMBER.fullmatch, rows[i]))), words[0] if words else None)


def _are_units(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * sum(bool(_UNITS.fullmatch(cell)) for cell in cells) >= len(cells) and not row[0].isalpha()


def _with_units(rows: Sequence[Row], header: int) -> Header:
    """Up to two rows without numbers or dates under the header describe the columns, as in logger files."""
    data = header + 1
    for row in rows[data : data + 2]:
        if any(NUMBER.fullmatch(cell) or spellings(cell) for cell in row):
            break
        if (
            data == header + 1
            and not any(map(_UNITS.fullmatch, row))
            and any(row[1:]) == bool(row[0].strip("#"))
        ):
            break
        data += 1
    units = [cell.strip("()[] ") for cell in rows[header + 1]] if data > header + 1 else []
    return Header(header, data, units)
