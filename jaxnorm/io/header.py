"""Finding the header of a table below titles, legends and blank lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from jaxnorm.io.cells import MISSING, NUMBER
from jaxnorm.io.dates import spellings, split_label
from jaxnorm.io.names import first_named, key, split_unit

TIME_KEYS = (
    *("timestamp", "datetime", "dateandtime", "validtime", "messdatum", "date", "yyyymmdd", "datum"),
    *("epoch", "fecha", "data", "time", "dateutc", "timeutc", "zeit", "day"),
)
DATE_PARTS = ("year", "month", "day")
_UNITS = re.compile(r"[(\[].*[)\]]|[mcµu]?m|°?[CFK]|deg ?[CF]|%|hz", re.IGNORECASE)

_PREAMBLE_ROWS = 100

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    """Which of the given rows names the columns, where the data start, and any row of units between."""

    row: int
    data: int
    units: Row = ()
    sound: bool = True  # else the rows below are faulty, and reading them will say how


def find_header(rows: Sequence[Row]) -> Header | None:
    """The header among the first non-empty rows of a file: the one with dates in it, or above dates."""
    likely = []
    short = None  # one or two dates may head a table, but more often belong to a title
    for i, row in enumerate(rows):
        if len(row) < 2:
            continue
        below = rows[i + 1 : i + 4]
        if set(DATE_PARTS) <= set(map(key, row)):
            return _with_units(rows, i)
        dated = [j for j in range(len(row)) if all(_is_date(other, j) for other in (row, *below))]
        if dated and (header := _above(rows, i, dated)) is not None:
            return _with_units(rows, short if short == i - 1 else header)
        labels = [j for j, cell in enumerate(row) if split_label(split_unit(cell)[0])]
        if labels and _heads_values(row, labels, below):
            if len(labels) > 2:
                return _with_units(rows, i)
            short = i
        if i < _PREAMBLE_ROWS and (len(labels) > 2 or first_named(row, TIME_KEYS) is not None):
            likely.append(i)
    if short is not None:
        return _with_units(rows, short)
    if not likely:
        return None
    return replace(_with_units(rows, max(likely, key=lambda i: sum(map(bool, rows[i])))), sound=False)


def _is_date(row: Row, column: int) -> bool:
    return column < len(row) and bool(spellings(row[column]))


def _heads_values(row: Row, labels: list[int], below: Sequence[Row]) -> bool:
    """Whether the dates in `row` are column names, rather than part of a title or of the data."""
    if not below or sum(map(bool, row)) < sum(map(bool, below[0])) - 2:
        return False
    if len(labels) == 1 and any(NUMBER.fullmatch(cell) for j, cell in enumerate(row) if j not in labels):
        return False
    under = [below[0][j] for j in labels if j < len(below[0])]
    if any(map(spellings, under)) or (len(labels) < 3 and first_named(below[0], TIME_KEYS) is not None):
        return False
    values = sum(bool(NUMBER.fullmatch(c) or _UNITS.fullmatch(c)) or c.lower() in MISSING for c in under)
    numbers = any(NUMBER.fullmatch(other[j]) for other in below for j in labels if j < len(other))
    return numbers and 2 * values > len(under) and (len(labels) > 2 or any(under))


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
    cells = [cell for cell in row[1:] if cell]
    return 2 * sum(bool(_UNITS.fullmatch(cell)) for cell in cells) > len(cells)


def _with_units(rows: Sequence[Row], header: int) -> Header:
    """Up to two rows without numbers or dates may describe the columns, as in logger files."""
    below = rows[header + 1 : header + 3]
    words = list(takewhile(lambda row: not any(NUMBER.fullmatch(c) or spellings(c) for c in row), below))
    # A point that has no values has no numbers either, but it has an id and no units.
    if not words or (
        words[0][0] not in ("", "#", "-", "TS") and not any(map(_UNITS.fullmatch, words[0][1:]))
    ):
        return Header(header, header + 1)
    count = 1 if len(words) == 2 and words[1][0] else len(words)
    return Header(header, header + 1 + count, [cell.strip("()[]- ") for cell in words[0]])
