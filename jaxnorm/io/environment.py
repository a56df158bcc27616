"""Reading temperature and other drivers."""

import re
from collections.abc import Iterable
from datetime import tzinfo

import numpy as np
import pandas as pd

from jaxnorm.errors import InputError
from jaxnorm.io.cells import Rows, blank_codes
from jaxnorm.io.dates import has_time_of_day, merge_repeats, to_utc
from jaxnorm.io.files import PathLike, existing_file, open_table
from jaxnorm.io.names import as_names, find_columns, first_named, key, listed, quoted
from jaxnorm.io.options import parse_zone
from jaxnorm.io.products import Product, recognize
from jaxnorm.io.table import Table
from jaxnorm.io.timeline import find_clock, measured_columns, no_dates, read_rows, read_values

# °C = (value - offset) / divisor
_SCALES = {
    "C": (0.0, 1.0, "in °C"),
    "F": (32.0, 1.8, "converted from °F to °C"),
    "K": (273.15, 1.0, "converted from kelvin to °C"),
    "0.1C": (0.0, 10.0, "converted from 0.1 °C to °C"),
}
_PLAIN = re.compile(r"(air|luft)?temp(eratur[ea]?)?(c|degc|avg|mean)?")
_SPELLED_OUT = re.compile(r"(?<!at)temp(?!o)")
_ABBREVIATED = re.compile(r"t([a-z]|\d+m?|air|avg|mean|amb|ext|deck|steel|conc|concrete)?\d*c?")
_NOT_AMBIENT = re.compile(
    r"dew|apparent|feel|soil|wetbulb|^m(in|ax)|m(in|ax)(imum)?.?$|logger|panel|batt|^ptemp"
)
_OTHER_QUANTITY = re.compile(
    r"rain|pr(e?cp|ecip)|wind|wspd|level|humid|^rh$|press|snow|radiat|solar|load|traffic|disp|strain|tilt"
)
_COORDINATES = ("latitude", "longitude", "lat", "lon", "elevation")


def read_environment(
    path: PathLike,
    *,
    drivers: Iterable[str] | None = None,
    units: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | int | None = None,
    timezone: str | tzinfo | None = None,
) -> pd.DataFrame:
    """Read a table of times x drivers, with temperature in °C first.

    Times are sorted, unique, and in UTC where the zone is known. `attrs["notes"]` says what was understood.

    Args:
        path: A table, a logger file, or a download from a weather service.
        drivers: The columns to read, temperature first, or "all" for every column of numbers. By default
            the file's one temperature column is read, and a file with none or several is refused.
        units: The unit of the temperatures where the file states none: "C", "F", "K" or "0.1C".
        dayfirst: Whether 01/02/2020 is in February, for files whose dates could be read both ways.
        sheet: The name or number (from 1) of a workbook's sheet.
        timezone: The zone of the file's times where it states none, such as "Europe/Rome" or "+01:00".

    Example:
        environment = read_environment("dam.csv", drivers=["air temperature", "water level"])
    """
    zone = parse_zone(timezone)
    if units is not None and _scale(units) is None:
        raise InputError(f"Unknown temperature unit {quoted(units)}. Give one of {listed(_SCALES)}.")
    table = open_table(existing_file(path), sheet)
    product, clock = recognize(table), find_clock(table)
    if clock is None:
        raise no_dates(table)
    rows = read_rows(table, clock)
    dates = clock.read(rows, dayfirst)
    times, utc = to_utc(dates, product.zone or zone, rows.place)

    columns = _choose(table, rows, product, clock.columns, None if drivers is None else as_names(drivers))
    names = [table.names[column] for column in columns]
    values = read_values(rows, columns, product.missing)
    notes = []
    for i, column in enumerate(columns):
        if _likeness(table, column, product) or (i == 0 and not _OTHER_QUANTITY.search(key(names[0]))):
            unit = _temperature_unit(table, column, product, units)
            offset, divisor, how = _SCALES[unit] if unit else (0.0, 1.0, "taken as °C")
            if divisor != 1 or offset:
                values[:, i] = ((values[:, i] - offset) / divisor).round(10)
            if i == 0:
                _check_celsius(values[:, 0], unit is not None, rows, column)
                notes.append(f"Temperature is the column {quoted(names[0])}, {how}.")
            elif unit not in (None, "C"):
                notes.append(f"The column {quoted(names[i])} was {how}.")
    notes += blank_codes(values[:, 1:])
    values[np.isinf(values)] = np.nan
    times, values = merge_repeats(times, values, names, rows.place)
    if np.isnan(values[:, 0]).all():
        raise InputError(
            f"{table.source}: the column {quoted(names[0])} has no values. Choose another with --drivers."
        )

    frame = pd.DataFrame(values, index=pd.DatetimeIndex(times, name="time"), columns=names)
    clock_note = "dates alone" if not has_time_of_day(times) else "in UTC" if utc else "no time zone given"
    summary = (
        f"{table.source} ({product.name}) has {len(frame):,} times from {frame.index[0]:%Y-%m-%d} to "
        f"{frame.index[-1]:%Y-%m-%d} ({clock_note}), with {np.isnan(values).sum():,} values missing."
    )
    frame.attrs = {"source": table.source, "format": product.name, "utc": utc, "notes": [summary, *notes]}
    return frame


def _scale(unit: str | None) -> str | None:
    """Which of the temperature scales `unit` spells."""
    bare = re.sub(r"deg(ree)?s?|[°º_ ]", "", (unit or "").lower()).upper()
    bare = {"CELSIUS": "C", "℃": "C", "FAHRENHEIT": "F", "KELVIN": "K", "TENTHS": "0.1C"}.get(bare, bare)
    return bare if bare in _SCALES else None


def _temperature_unit(table: Table, column: int, product: Product, given: str | None) -> str | None:
    name = table.names[column]
    suffix = re.search(r"[_ °](?:deg_?)?(f|k|fahrenheit|kelvin)$", name, re.IGNORECASE)
    lettered = sum(other[:-1] == name[:-1] for other in table.names) > 2  # temp_D, temp_E, temp_F
    in_name = _scale(suffix[1]) if suffix and _SPELLED_OUT.search(key(name)) and not lettered else None
    knmi = product.name == "KNMI" and key(name).startswith("t")
    by_convention = product.unit if key(name) in product.temperature or knmi else None
    return _scale(table.unit(column)) or _scale(given) or in_name or _scale(by_convention)


def _likeness(table: Table, column: int, product: Product) -> int:
    """2 for a column that is called a temperature, 1 for one that may be a temperature, else 0."""
    name = key(table.names[column])
    if name in product.temperature or (_SPELLED_OUT.search(name) and not _NOT_AMBIENT.search(name)):
        return 2
    return int(
        "dew" not in name
        and bool(_SPELLED_OUT.search(name) or _ABBREVIATED.fullmatch(name) or _scale(table.unit(column)))
    )


def _choose(
    table: Table, rows: Rows, product: Product, clock: tuple[int, ...], drivers: tuple[str, ...] | None
) -> list[int]:
    names = table.names
    if drivers and drivers != ("all",):
        return find_columns(names, drivers, table.source)
    measured = [c for c in measured_columns(table, rows, clock)[0] if key(names[c]) not in _COORDINATES]
    strong, weak = ([c for c in measured if _likeness(table, c, product) == level] for level in (2, 1))
    if (standard := first_named(names, product.temperature)) is not None:
        candidates = [standard]
    elif len(strong) == 1 and _PLAIN.fullmatch(key(names[strong[0]])):
        candidates = strong
    elif len(measured) == 1 and not _OTHER_QUANTITY.search(key(names[measured[0]])):
        candidates = measured
    else:
        candidates = strong + [c for c in weak if not (strong and _NOT_AMBIENT.search(key(names[c])))]
    if drivers and measured:
        return list(dict.fromkeys(candidates[:1] + measured))
    if len(candidates) != 1:
        problem = f"several temperature columns ({listed(names[c] for c in candidates)})"
        raise InputError(
            f"{table.source} has {problem if candidates else 'no column named like a temperature'}. Name the "
            "drivers, temperature first, with --drivers (drivers=). "
            f"Its columns are {listed(filter(None, names))}."
        )
    return candidates


def _check_celsius(values: np.ndarray, stated: bool, rows: Rows, column: int) -> None:
    """Refuse values that no air or structure has, and records too warm to be in °C unless they say so."""
    known = values[~np.isnan(values)]
    impossible = (values < -90) | (values > 95)
    if not stated and len(known) and not impossible.any():
        warm = np.median(known) > 45 or np.quantile(known, 0.9) > 65
        impossible = (values == known.max()) & warm
    if impossible.any():
        row = int(impossible.argmax())
        raise InputError(
            f"{rows.place(row)}, column {quoted(rows.names[column])}: {quoted(rows.raw(column)[row])} is not "
            "a plausible temperature. If it marks a missing value, leave the cell empty. Otherwise say which "
            "unit it has with --temperature-units (units=) K, F, 0.1C or C, or name the temperature first in "
            "--drivers."
        )
