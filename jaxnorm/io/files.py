"""Opening a file as a table, whatever holds it: text, an archive, a workbook, Parquet or a GIS layer."""

import csv
import gzip
import io
import os
import shutil
import tempfile
import warnings
import weakref
import zipfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from jaxnorm.errors import InputError
from jaxnorm.io import options
from jaxnorm.io.cells import Rows
from jaxnorm.io.delimited import open_text
from jaxnorm.io.gis import open_layer
from jaxnorm.io.names import listed, printable, quoted, require
from jaxnorm.io.netcdf import open_netcdf
from jaxnorm.io.table import FrameBlock, Table, pick_sheet, readable

PathLike = str | os.PathLike[str]
_MEMBERS = (".csv", ".tsv", ".txt", ".dat", ".nc", ".shp")


def existing_file(path: PathLike) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        problem = "is a folder or device, not a file" if file.exists() else "does not exist"
        raise InputError(f"{printable(file)} {problem}. Check the path.")
    options.check_size(
        printable(file.name), file.stat().st_size, options.MAX_BYTES, "bytes", "Split the file."
    )
    return file.absolute()


def open_table(path: Path, sheet: str | int | None = None, scratch: PathLike | None = None) -> Table:
    source, suffix = printable(path.name), path.suffix.lower()
    with readable(source):
        if suffix in (".xlsx", ".xlsm"):
            return _open_workbook(path, source, sheet)
        if suffix in (".xls", ".ods"):
            raise InputError(f"{source}: this kind of workbook cannot be read. Save it as xlsx or CSV.")
        if suffix in (".parquet", ".pq"):
            return _open_parquet(path, source)
        if suffix in (".gpkg", ".shp"):
            return open_layer(str(path), source, sheet)
        if suffix in (".nc", ".nc4"):
            return open_netcdf(path, source)
        if suffix == ".zip":
            return _open_zip(path, source, sheet, scratch)
        if suffix == ".gz":
            with gzip.open(path) as stream:
                return _unpack(stream, source, scratch)  # type: ignore[arg-type]
        return open_text(path, source)


def _open_zip(path: Path, source: str, sheet: str | int | None, scratch: PathLike | None) -> Table:
    with readable(source, RuntimeError), zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
        tables = [name for name in files if name.lower().endswith(_MEMBERS)]
        tables = (
            [name for name in tables if Path(name).name.startswith("produkt_")]  # DWD adds metadata tables
            or [name for name in tables if not name.lower().endswith(".txt")]
            or tables
        )
        if len(tables) != 1:
            raise InputError(
                f"{source} holds {len(tables)} tables ({listed(tables or files, 12) or 'it is empty'}). "
                "Unpack it and give the file that you mean."
            )
        member = archive.getinfo(tables[0])
        options.check_size(source, member.file_size, options.MAX_BYTES, "unpacked bytes", "Split the file.")
        if member.filename.lower().endswith(".shp"):
            return open_layer(f"/vsizip/{path.as_posix()}/{member.filename}", source, sheet)
        with archive.open(member) as stream:
            table = _unpack(stream, source, scratch, netcdf=member.filename.lower().endswith(".nc"))
        for name in files:
            if name.lower().endswith(".xml"):
                with archive.open(name) as stream:
                    metadata = stream.read(options.PART_BYTES).decode("ascii", "replace")
                table = replace(table, preamble=f"{table.preamble}\n{metadata}")
    return table


class _Folder:
    """A temporary folder that is removed when nothing refers to it any more."""

    def __init__(self, parent: PathLike | None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="jaxnorm-", dir=parent)).absolute()
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _unpack(stream: IO[bytes], source: str, scratch: PathLike | None, netcdf: bool = False) -> Table:
    """A small table stays in memory. A large one goes to a folder that lasts as long as the table."""
    data = stream.read(2 * options.PART_BYTES)
    if len(data) < 2 * options.PART_BYTES and not netcdf:
        return open_text(data, source)
    folder = _Folder(scratch)
    path = folder.path / "table"
    with path.open("wb") as file:
        while data:
            if shutil.disk_usage(path.parent).free < 2 * len(data):
                raise InputError(
                    f"{source}: no room to unpack it in {path.parents[1]}. Free some space there."
                )
            file.write(data)
            options.check_size(source, file.tell(), options.MAX_BYTES, "unpacked bytes", "Split the file.")
            data = stream.read(options.PART_BYTES)
    return replace(open_netcdf(path, source) if netcdf else open_text(path, source), keep_alive=folder)


def _open_workbook(path: Path, source: str, sheet: str | int | None) -> Table:
    openpyxl = require("openpyxl", f"Reading {source}")
    with (
        readable(source, KeyError, ValueError, SyntaxError),
        path.open("rb") as file,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions, which do not matter here
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        options.check_size(source, unpacked, options.MAX_WHOLE_BYTES, "unpacked bytes", "Save it as CSV.")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        titles = [page.title for page in book.worksheets]
        tables, errors = {}, []
        for title in titles if sheet is None else [pick_sheet(titles, sheet, source)]:
            where = source if len(titles) == 1 else f"{source}, sheet {quoted(title)}"
            try:
                tables[title] = open_text(_sheet_text(book[title]), where, "Excel workbook")
            except InputError as error:
                errors.append(error)
    if not tables:
        raise errors[0]
    return tables[pick_sheet(list(tables), None, source)]


def _sheet_text(page: Any) -> bytes:
    """A sheet as text with a line per row, so that one reader serves both."""
    page.reset_dimensions()
    rows = [
        ["" if cell is None else " ".join(str(cell).split()) for cell in row]
        for row in page.iter_rows(values_only=True)
    ]
    width = max(map(len, rows), default=0)
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode()


@dataclass(frozen=True)
class _ParquetBlock:
    path: Path
    source: str
    first: int
    count: int

    def read(self, numeric: Collection[int] = ()) -> Rows:
        with readable(self.source, pl.exceptions.PolarsError):
            frame = pl.scan_parquet(self.path, glob=False).slice(self.first, self.count).collect()
        return FrameBlock(frame, self.source, self.first).read()


def _open_parquet(path: Path, source: str) -> Table:
    with readable(source, pl.exceptions.PolarsError):
        count = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    sample = _ParquetBlock(path, source, 0, 300).read()
    step = max(1, options.PART_VALUES // max(1, len(sample.names)))
    blocks = [_ParquetBlock(path, source, first, step) for first in range(0, count, step)]
    return Table(source, "Parquet", sample.names, sample, blocks, 4 * count * len(sample.names))
