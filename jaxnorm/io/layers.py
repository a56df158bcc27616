"""GIS layers of outlines, lines or piers, in any format that GDAL reads."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.errors import InputError
from jaxnorm.io.files import PathLike
from jaxnorm.io.gis import crs_name
from jaxnorm.io.names import printable, require
from jaxnorm.io.table import pick_sheet, readable


class Layer(NamedTuple):
    """A layer's features."""

    source: str
    shapes: np.ndarray | None  # in well-known binary; None for a table without geometry
    fields: pd.DataFrame
    crs: str | None


def read_layer(path: PathLike, layer: str | None = None) -> Layer:
    """Read a whole layer, without heights."""
    file = Path(path).expanduser()
    source = printable(file.name)
    if not file.exists():
        raise InputError(f"There is no file {printable(file)}.")
    pyogrio = require("pyogrio", f"Reading {source}")
    with readable(source, RuntimeError):
        names = [name for name, _ in pyogrio.list_layers(file) if name != "layer_styles"]
        if layer is None and len(names) > 1:
            raise InputError(
                f"{source} has several layers ({', '.join(map(printable, names))}). Name one of them."
            )
        meta, _, shapes, fields = pyogrio.raw.read(file, pick_sheet(names, layer, source), force_2d=True)
    # A GeoPackage has names of its own for an unknown system.
    crs = None if "undefined" in str(meta["crs"]).lower()[:40] else crs_name(meta["crs"], source)
    return Layer(source, shapes, pd.DataFrame(dict(zip(meta["fields"], fields, strict=True))), crs)
