"""Weather at one site from NetCDF, as ERA5 delivers it."""

from pathlib import Path

import polars as pl

from jaxnorm.errors import InputError
from jaxnorm.io import options
from jaxnorm.io.names import listed, require
from jaxnorm.io.table import FrameBlock, Table, readable

_SITE_DEGREES = 1.0


def open_netcdf(path: Path, source: str) -> Table:
    """A column for each variable that varies in time, averaged over the few grid cells round a site."""
    xarray = require("xarray", f"Reading {source}")
    require("netCDF4", f"Reading {source}")
    with readable(source, ValueError), xarray.open_dataset(path, engine="netcdf4") as data:
        time = next((name for name in ("valid_time", "time") if name in data.dims), None)
        if time is None or data[time].dtype.kind != "M":
            raise InputError(f"{source} has no axis of dates named time or valid_time: {listed(data.dims)}.")
        for axis in set(data.dims) - {time, "expver"}:  # ERA5 splits final and recent data along expver
            near = axis in ("latitude", "longitude", "lat", "lon")
            if data.sizes[axis] > 1 and not (near and data[axis].max() - data[axis].min() <= _SITE_DEGREES):
                raise InputError(
                    f"{source} covers {data.sizes[axis]} values of {listed([axis])}, not one site. "
                    "Cut it to the grid cell of the structure."
                )
        options.check_size(source, data.nbytes, options.MAX_WHOLE_BYTES, "bytes", "Cut it to one site.")
        series = {
            str(name): variable
            for name, variable in data.data_vars.items()
            if time in variable.dims and variable.dtype.kind in "fiu"
        }
        means = {name: v.astype(float).mean(set(v.dims) - {time}).values for name, v in series.items()}
        block = FrameBlock(pl.DataFrame({time: data[time].values.astype("M8[us]"), **means}), source)
        units = ["", *(str(variable.attrs.get("units", "")) for variable in series.values())]
    rows = block.read()
    return Table(source, "NetCDF", rows.names, rows, [block], units=units)
