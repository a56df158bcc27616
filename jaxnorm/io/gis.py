"""Shapefiles and GeoPackages, through pyogrio."""

import re
import struct
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from jaxnorm.errors import InputError
from jaxnorm.io import options
from jaxnorm.io.cells import Rows
from jaxnorm.io.layout import Layout
from jaxnorm.io.names import require, tidy
from jaxnorm.io.table import FrameBlock, Table, pick_sheet, readable

MAX_FIELDS = 1990  # SQLite allows 2,000 columns
_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])


@dataclass(frozen=True)
class _LayerBlock:
    path: str
    source: str
    layer: str
    axes: tuple[str, str] | None
    first: int
    count: int

    def read(self, numeric: Collection[int] = ()) -> Rows:
        raw = require("pyogrio.raw", f"Reading {self.source}")
        with readable(self.source, RuntimeError):
            meta, _, shapes, fields = raw.read(
                self.path, self.layer, skip_features=self.first, max_features=self.count, force_2d=True
            )
        columns = {
            name: pl.Series(
                cells.tolist() if cells.dtype == object else cells, nan_to_null=True, strict=False
            )
            for name, cells in zip(meta["fields"], fields, strict=True)
        }
        if self.axes:
            places = np.array([self._place(shape) for shape in shapes]).reshape(-1, 2)
            columns |= {name: pl.Series(cells) for name, cells in zip(self.axes, places.T, strict=True)}
        return FrameBlock(pl.DataFrame(columns), self.source, self.first).read()

    def _place(self, shape: bytes | None) -> tuple[float, ...]:
        """The coordinates in a well-known binary point, or multipoint of one."""
        if shape is None or len(shape) < _POINT.itemsize:
            return np.nan, np.nan
        if len(shape) not in (_POINT.itemsize, _POINT.itemsize + 9):
            raise InputError(f"{self.source} holds lines or areas. Export the layer as points.")
        return struct.unpack("<dd" if shape[0] else ">dd", shape[-16:])


def in_degrees(crs: str) -> bool:
    """Whether a CRS is geographic. EPSG numbers those from 4000 to 4999, but for a few national grids."""
    return bool(re.match(r"EPSG:(4[0-3]\d\d|461[0-9]|4674|497[0-9]|6668|6706|7844)$|OGC:CRS84|GEOG", crs))


def open_layer(path: str, source: str, layer: str | int | None) -> Table:
    pyogrio = require("pyogrio", f"Reading {source}")
    with readable(source, RuntimeError):
        layers = [name for name, _ in pyogrio.list_layers(path) if name != "layer_styles"]
        name = pick_sheet(layers, layer, source)
        info = pyogrio.read_info(path, name, force_feature_count=True)
    crs = info["crs"]
    block = _LayerBlock(path, source, name, None, 0, 300)
    axes = None
    if info["geometry_type"]:
        block, axes = _with_geometry(block, list(info["fields"]), bool(crs and in_degrees(crs)))
    sample = block.read()
    step = max(1, options.PART_VALUES // max(1, len(sample.names)))
    blocks = [replace(block, first=first, count=step) for first in range(0, info["features"], step)]
    format = "GeoPackage" if info["driver"] == "GPKG" else "Shapefile"
    return Table(source, format, sample.names, sample, blocks, crs=crs, coordinates=axes)


def _with_geometry(
    block: _LayerBlock, fields: list[str], degrees: bool
) -> tuple[_LayerBlock, tuple[str, str]]:
    """The block and the names of its coordinates: fields that repeat the geometry, else two new columns."""
    x, y = ("longitude", "latitude") if degrees else ("x", "y")
    while {x, y} & {field.lower() for field in fields}:
        x, y = f"{x}_", f"{y}_"
    extended = replace(block, axes=(x, y))
    *columns, east, north = extended.read().frame.drop("row").get_columns()
    repeats = [
        [field for field, cells in zip(fields, columns, strict=True) if cells.equals(axis)]
        for axis in (east, north)
    ]
    if east.n_unique() > 1 and all(repeats):
        return block, (tidy(repeats[0][0]), tidy(repeats[1][0]))
    return extended, (x, y)


def write_layer(frames: Iterable[pl.DataFrame], target: Path, layout: Layout) -> None:
    """Write the frames as one GeoPackage layer, of points if they hold the layout's coordinates."""
    raw = require("pyogrio.raw", "Writing a GeoPackage")
    for i, frame in enumerate(frames):
        shapes = None
        if layout.x in frame.columns and layout.y in frame.columns:
            places = np.ones(frame.height, _POINT)
            for axis, name in (("x", layout.x), ("y", layout.y)):
                places[axis] = frame[str(name)].cast(pl.Float64, strict=False).to_numpy()
            shapes = places.view(f"V{_POINT.itemsize}").astype(object)
            shapes[np.isnan(places["x"]) | np.isnan(places["y"])] = None
        columns = frame.get_columns()
        whole = [c.dtype.is_integer() or c.dtype == pl.Boolean for c in columns]
        names: dict[str, str] = {}
        for name in frame.columns:
            while name.lower() in names or name.lower() in ("fid", "geom"):  # SQLite ignores letter case
                name += "_"
            names[name.lower()] = name
        raw.write(
            str(target),
            shapes,
            [
                (c.fill_null(strategy="zero") if w else c).to_numpy()
                for c, w in zip(columns, whole, strict=True)
            ],
            list(names.values()),
            field_mask=[c.is_null().to_numpy() if w else None for c, w in zip(columns, whole, strict=True)],
            layer=target.stem,
            driver="GPKG",
            geometry_type=None if shapes is None else "Point",
            crs=None if shapes is None else layout.crs or 'LOCAL_CS["Undefined Cartesian SRS"]',
            append=i > 0,
        )
