"""What each known product means by its columns: units, missing values, time zone and time of the pass."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone, tzinfo
from itertools import pairwise

from jaxnorm.errors import InputError
from jaxnorm.io.names import first_named, key
from jaxnorm.io.table import Table


@dataclass(frozen=True)
class Product:
    """A product's conventions. `unit` is that of its displacement, or of its `temperature` columns."""

    name: str
    unit: str | None = None
    temperature: tuple[str, ...] = ()
    missing: tuple[float, ...] = ()
    zone: tzinfo | None = None
    pass_time: str | None = None
    crs: str | None = None
    notes: tuple[str, ...] = ()


_INF = float("inf")
_L3 = (
    "EGMS L3 is interpolated to 6 days from morning and evening passes, so it has no time of day and its "
    "thermal response is damped. Use L2a or L2b to measure thermal coefficients."
)
# A product is recognized by having all of the columns on the left.
_BY_COLUMNS = {
    ("pntid", "pntlat", "pntlon", "pntline"): Product("TU Delft", unit="m"),
    ("id", "lat", "lon", "svet"): Product("SARPROZ", unit="mm"),
    ("code", "vel"): Product("SqueeSAR or MintPy", unit="mm"),
    ("messdatum",): Product("DWD", "C", ("tttu", "tt10", "tmk", "ttter"), (-999,), UTC),
    ("stn", "yyyymmdd"): Product("KNMI", "0.1C", ("t", "tg"), zone=UTC),
    ("tavg", "tmin", "tmax", "prcp"): Product("Meteostat", "C", ("tavg",)),
    ("year", "month", "day", "hour", "temp", "rhum"): Product("Meteostat", "C", ("temp",), zone=UTC),
    ("temp", "rhum", "prcp"): Product("Meteostat", "C", ("temp",)),
    ("temp", "tmin", "tmax", "prcp"): Product("Meteostat", "C", ("temp",)),
}


# Our own outputs use these columns to state what the original's metadata said.
UNIT_COLUMN, PASS_TIME_COLUMN = "displacement_unit", "pass_time_utc"


def recognize(table: Table) -> Product:
    product = _by_convention(table)
    unit, pass_time = _first_cell(table, UNIT_COLUMN), _first_cell(table, PASS_TIME_COLUMN)
    return replace(product, unit=unit or product.unit, pass_time=pass_time or product.pass_time)


def _first_cell(table: Table, name: str) -> str | None:
    column = first_named(table.names, [key(name)])
    return None if column is None else next(iter(table.sample.text(column).drop_nulls()), None)


def _by_convention(table: Table) -> Product:
    keys = set(map(key, table.names))
    preamble = table.preamble.lower()
    if re.search(r"^toa5\b", preamble, re.MULTILINE):
        return Product("Campbell TOA5", missing=(-7999, _INF, -_INF))
    if "export_res" in preamble:
        return Product("StaMPS-Visualizer", unit="mm")
    if {"pid", "easting", "northing"} <= keys and ("meanvelocity" in keys or "egms" in table.source.lower()):
        return _egms(table)
    if re.search("utc.offset.seconds", preamble):
        temperature = ("temperature2m", "temperature2mmean")
        return Product("Open-Meteo", temperature=temperature, zone=_open_meteo_zone(table))
    if {"station", "date", "temp"} <= keys and (
        "dewp" in keys or re.fullmatch(r"\w\d{10}", _first_cell(table, "station") or "")
    ):
        return Product("NOAA GSOD", "F", ("temp",), (9999.9, 999.9), UTC)
    if "t2m" in keys:  # other services use the name for °C
        kelvin = re.match(r"[1-3]\d\d(\D|$)", _first_cell(table, "t2m") or "")
        return Product("ERA5", "K", ("t2m",), zone=UTC) if kelvin else Product(table.format, None, ("t2m",))
    return next((product for has, product in _BY_COLUMNS.items() if keys >= set(has)), Product(table.format))


def _open_meteo_zone(table: Table) -> tzinfo:
    """The whole file uses one offset, whatever the zone's name says about summer time."""
    for names, cells in pairwise(line.split("\t") for line in table.preamble.split("\n")):
        if (column := first_named(names, ["utcoffsetseconds"])) is not None:
            with suppress(ValueError, IndexError, OverflowError):
                return timezone(timedelta(seconds=float(cells[column].replace(",", "."))))
    raise InputError(
        f"{table.source}: utc_offset_seconds is not a number of seconds. Download the file again."
    )


def _egms(table: Table) -> Product:
    if not table.has("latitude"):
        return Product("EGMS L3", unit="mm", crs="EPSG:3035", notes=(_L3,))
    level = re.search(r"(?:EGMS_|<product_level>)(L2[ab])", f"{table.source} {table.preamble}")
    starts = sorted(re.findall(r"<product_id>\w+?_\d{8}T(\d\d)(\d\d)(\d\d)_", table.preamble))
    pass_time = ":".join(starts[len(starts) // 2]) if starts else None
    return Product(f"EGMS {level[1] if level else 'L2'}", unit="mm", pass_time=pass_time)


_TO_MM = {"m": 1000.0, "cm": 10.0, "mm": 1.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "inch": 25.4}
_SPELLED = {"": "m", "centi": "cm", "milli": "mm", "micro": "um"}


def to_millimetres(unit: str | None) -> tuple[float, str | None]:
    """The factor that turns a length into mm, and the unit after it. Other units stay as they are."""
    if unit is None:
        return 1.0, None
    spelled = re.fullmatch(r"(|centi|milli|micro)met(?:er|re)s?", unit.lower())
    factor = _TO_MM.get(_SPELLED[spelled[1]] if spelled else unit.lower())
    return (1.0, unit) if factor is None else (factor, "mm")
