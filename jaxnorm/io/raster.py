"""Gridded time series in HDF5, from MintPy and LiCSBAS, read in strips of rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from jaxnorm.errors import InputError
from jaxnorm.io.dates import merge_repeats, parse_dates
from jaxnorm.io.layout import Chunk, Layout
from jaxnorm.io.names import listed, printable, require
from jaxnorm.io.options import Options
from jaxnorm.io.products import to_millimetres
from jaxnorm.io.source import Source, inside, points_per_part, with_coordinates, with_pass_time
from jaxnorm.io.table import readable


@dataclass(frozen=True)
class _Grid:
    """A product's facts. `origin` is the centre of the first pixel, and `step` the size of one."""

    format: str
    dataset: str
    dates: str
    unit: str
    origin: tuple[float, float] | None = None
    step: tuple[float, float] = (0.0, 0.0)
    axes: tuple[str, str] = ("longitude", "latitude")
    crs: str | None = None
    pass_time: str | None = None


@dataclass(frozen=True, eq=False)
class _Window:
    path: Path
    source: str
    grid: _Grid
    times: np.ndarray
    scale: float
    selection: Options
    rows: range
    columns: range

    def read(self) -> Chunk:
        grid, chosen = self.grid, self.selection
        row, column = (axis.ravel() for axis in np.meshgrid(self.rows, self.columns, indexing="ij"))
        table = pd.DataFrame({"row": row, "column": column})
        ids = "r" + pl.Series(row).cast(pl.String) + "c" + pl.Series(column).cast(pl.String)
        keep = ids.is_in(chosen.points).to_numpy() if chosen.points else np.ones(len(row), bool)
        if grid.origin:
            x, y = grid.origin[0] + column * grid.step[0], grid.origin[1] + row * grid.step[1]
            table[grid.axes[0]], table[grid.axes[1]] = x.round(9), y.round(9)
            keep = keep & inside(chosen.bbox, x, y) if chosen.bbox else keep
        values: np.ndarray = np.zeros((len(self.times), len(row)), np.float32)
        if keep.any():
            with readable(self.source), require("h5py", f"Reading {self.source}").File(self.path) as file:
                window = np.s_[:, self.rows.start : self.rows.stop, self.columns.start : self.columns.stop]
                values = file[grid.dataset][window].reshape(values.shape)
        keep = keep & (np.abs(values) > 0).any(axis=0)  # masked pixels are NaN, and those never inverted 0
        points = pd.Index(ids.filter(keep).to_numpy(), dtype=str, name="point")
        values = values[:, keep].astype(np.float64) * self.scale
        _, values = merge_repeats(self.times, values, points, lambda i: f"{self.source}, date {i + 1}")
        return Chunk.of(points, values, table[keep])


def _mintpy(file: Any) -> _Grid:
    said = {name: v.decode() if isinstance(v, bytes) else str(v) for name, v in file.attrs.items()}
    grid = _Grid("MintPy", "timeseries", "date", said.get("UNIT", "m"))
    if "CENTER_LINE_UTC" in said:
        time = pd.Timestamp(int(float(said["CENTER_LINE_UTC"])), unit="s")
        grid = replace(grid, pass_time=f"{time:%H:%M:%S}")
    if "X_FIRST" not in said:
        return grid
    dx, dy = float(said["X_STEP"]), float(said["Y_STEP"])
    grid = replace(
        grid, origin=(float(said["X_FIRST"]) + dx / 2, float(said["Y_FIRST"]) + dy / 2), step=(dx, dy)
    )
    if said.get("X_UNIT", "degrees" if abs(dx) < 0.5 else "meters").lower().startswith("deg"):
        return grid
    code, zone = said.get("EPSG", ""), said.get("UTM_ZONE", "")
    if not code.isdigit() and zone[:-1].isdigit():
        code = str((32700 if zone[-1].upper() == "S" else 32600) + int(zone[:-1]))
    return replace(grid, axes=("easting", "northing"), crs=f"EPSG:{code}" if code.isdigit() else None)


def _licsbas(file: Any) -> _Grid:
    grid = _Grid("LiCSBAS", "cum", "imdates", "mm")
    if "corner_lon" not in file:
        return grid
    x, y, dx, dy = (float(file[name][()]) for name in ("corner_lon", "corner_lat", "post_lon", "post_lat"))
    return replace(grid, origin=(x, y), step=(dx, dy))


def open_raster(path: Path, given: Options) -> Source:
    source = printable(path.name)
    with readable(source, KeyError, ValueError), require("h5py", f"Reading {source}").File(path) as file:
        if "timeseries" not in file and "cum" not in file:
            raise InputError(
                f"{source} holds {listed(file, 12)}, but no time series. "
                "Give MintPy's timeseries.h5 or LiCSBAS's cum.h5."
            )
        grid = _mintpy(file) if "timeseries" in file else _licsbas(file)
        count, height, width = file[grid.dataset].shape
        labels = pl.Series(file[grid.dates][()].astype(str))
    if len(labels) != count:
        raise InputError(f"{source} has {len(labels)} dates for {count} images. Export it again.")
    times = parse_dates(labels, lambda i: f"{source}, date {i + 1}", None).times
    scale, unit = to_millimetres(given.units or grid.unit)
    notes = ["Pixels that are zero or missing at every epoch were left out."]
    if scale != 1:
        notes.append(f"Values were converted from {given.units or grid.unit} to mm.")
    layout = Layout(
        source, grid.format, "points", date_format="%Y%m%d", unit=unit, crs=grid.crs, notes=tuple(notes)
    )
    layout = with_coordinates(layout, grid.axes if grid.origin else ())
    epochs, layout = with_pass_time(np.unique(times), layout, given.pass_time, grid.pass_time)
    across = max(1, min(width, points_per_part(count)))
    down = points_per_part(count) // across
    parts = [
        _Window(
            path, source, grid, times, scale, given, range(height)[r : r + down], range(width)[c : c + across]
        )
        for r in range(0, height, down)
        for c in range(0, width, across)
    ]
    return Source(epochs, layout, parts, given)
