"""What each known product means by its columns: units, missing values, time zone and time of the pass."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone, tzinfo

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
    ("pntid",): Product("TU Delft", unit="m"),
    ("id", "lat", "lon", "svet"): Product("SARPROZ", unit="mm"),
    ("code", "vel"): Product("SqueeSAR or MintPy", unit="mm"),
    ("messdatum",): Product("DWD", "C", ("tttu", "tt10", "tmk", "ttter"), (-999,), UTC),
    ("stn", "yyyymmdd"): Product("KNMI", "0.1C", ("t", "tg"), zone=UTC),
    ("station", "date", "temp", "dewp"): Product("NOAA GSOD", "F", ("temp",), (9999.9, 999.9), UTC),
    ("t2m",): Product("ERA5", "K", ("t2m",), zone=UTC),
    ("tavg", "tmin", "tmax", "prcp"): Product("Meteostat", "C", ("tavg",)),
    ("temp", "rhum", "prcp"): Product("Meteostat", "C", ("temp",), zone=UTC),
    ("temp", "tmin", "tmax", "prcp"): Product("Meteostat", "C", ("temp",)),
}


def recognize(table: Table) -> Product:
    product = _by_convention(table)
    # Our own outputs state what the original's metadata said.
    for field in ("unit", "pass_time"):
        column = first_named(table.names, ["passtimeutc" if field == "pass_time" else "displacementunit"])
        if column is not None and len(table.sample):
            product = replace(product, **{field: table.sample.text(column)[0]})
    return product


def _by_convention(table: Table) -> Product:
    keys = set(map(key, table.names))
    preamble = table.preamble.lower()
    if preamble.startswith("toa5"):
        return Product("Campbell TOA5", missing=(-7999, _INF, -_INF))
    if preamble.startswith("export_res"):
        return Product("StaMPS-Visualizer", unit="mm")
    if {"pid", "easting", "northing"} <= keys and ("meanvelocity" in keys or "egms" in table.source.lower()):
        return _egms(table)
    if "utc_offset_seconds" in preamble:
        names, values = [line.split(",") for line in preamble[preamble.rfind("latitude") :].split("\n")[:2]]
        place = dict(zip(reversed(names), reversed(values), strict=False))
        zone = timezone(timedelta(seconds=int(place["utc_offset_seconds"])))
        return Product("Open-Meteo", temperature=("temperature2m", "temperature2mmean"), zone=zone)
    return next((product for has, product in _BY_COLUMNS.items() if keys >= set(has)), Product(table.format))


def _egms(table: Table) -> Product:
    if not table.has("latitude"):
        return Product("EGMS L3", unit="mm", crs="EPSG:3035", notes=(_L3,))
    level = re.search(r"(?:EGMS_|<product_level>)(L2[ab])", f"{table.source} {table.preamble}")
    starts = sorted(re.findall(r"<product_id>\w+?_\d{8}T(\d\d)(\d\d)(\d\d)_", table.preamble))
    pass_time = ":".join(starts[len(starts) // 2]) if starts else None
    return Product(f"EGMS {level[1] if level else 'L2'}", unit="mm", pass_time=pass_time)


_TO_MM = {"m": 1000.0, "cm": 10.0, "mm": 1.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "in": 25.4}
_SPELLED = {"": "m", "centi": "cm", "milli": "mm", "micro": "um"}


def to_millimetres(unit: str | None) -> tuple[float, str | None]:
    """The factor that turns a length into mm, and the unit after it. Other units stay as they are."""
    if unit is None:
        return 1.0, None
    spelled = re.fullmatch(r"(|centi|milli|micro)met(?:er|re)s?", unit.lower())
    factor = _TO_MM.get(_SPELLED[spelled[1]] if spelled else unit.lower())
    return (1.0, unit) if factor is None else (factor, "mm")
