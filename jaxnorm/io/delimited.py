"""Delimited text, read in byte ranges."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

import polars as pl

from jaxnorm.errors import InputError
from jaxnorm.io import options
from jaxnorm.io.cells import Rows, decimal_mark
from jaxnorm.io.header import Header, Row, find_header
from jaxnorm.io.names import listed, tidy
from jaxnorm.io.table import Table

_HEAD_BYTES = 4_000_000
_HEAD_ROWS = 300


def to_utf8(data: bytes, source: str) -> bytes:
    """Text in the encodings that spreadsheets and weather services save, as UTF-8."""
    if data.isascii():
        return data
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    text = max(readings, key=lambda reading: reading.encoding == "utf_8", default=None)
    if text is None:
        raise InputError(f"{source}: this is not a text table. Save it as CSV in UTF-8.")
    return str(text).encode()


@dataclass(frozen=True, eq=False)
class TextBlock:
    """Whole lines of a table: bytes `start` to `stop` of a file, or `content` that follows line `start`."""

    source: str
    names: Sequence[str]
    separator: str
    decimal: str
    content: Path | bytes
    start: int
    stop: int = 0

    def locate(self, row: int) -> str:
        before = self.start
        if isinstance(self.content, Path):  # only an error needs to know how many lines came before
            with self.content.open("rb") as file:
                steps = range(0, self.start, 2**24)
                before = sum(file.read(min(2**24, self.start - at)).count(b"\n") for at in steps)
        return f"{self.source}, line {before + row + 1}"

    def _bytes(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        with self.content.open("rb") as file:
            file.seek(self.start)
            data = file.read(self.stop - self.start)
        if len(data) != self.stop - self.start:
            raise InputError(f"{self.source} changed while it was being read. Run again when it is complete.")
        return to_utf8(data, self.source)

    def read(self, numeric: Collection[int] = ()) -> Rows:
        data = self._bytes()
        # polars would take the dot in 1.234,5 for a decimal point.
        typed = set(numeric) if self.decimal == "." or b"." not in data else set()
        frame = self._parse(data, typed) if typed else None
        if frame is None:
            frame = self._parse(data, set())
        if frame is None or self._may_lack_cells(frame, data):
            frame = self._parse_by_line(data)
        rows = Rows(frame, self.names, self.locate, self.decimal)
        first = frame["0"].cast(pl.String).str.strip_chars().fill_null("")
        doubtful = (first == "") | first.str.starts_with("#")
        if not doubtful.any():
            return rows
        filled = pl.exclude("row", "0").cast(pl.String).str.strip_chars().fill_null("") != ""
        return rows.filter(~doubtful | frame.select(pl.any_horizontal(filled)).to_series())

    def _parse(self, data: bytes, typed: set[int]) -> pl.DataFrame | None:
        schema = {str(i): pl.Float64 if i in typed else pl.String for i in range(len(self.names))}
        try:
            return pl.read_csv(
                self.separator.join(schema).encode() + b"\n" + data,
                schema=schema,
                separator=self.separator,
                decimal_comma=bool(typed) and self.decimal == ",",
            ).with_row_index("row")
        except pl.exceptions.PolarsError:
            return None

    def _may_lack_cells(self, frame: pl.DataFrame, data: bytes) -> bool:
        """polars fills short rows with gaps, which would hide values that slid to another column."""
        if not frame.to_series(-1).has_nulls():
            return False
        rows = sum(not line.isspace() for line in io.BytesIO(data))
        return data.count(self.separator.encode()) != rows * (len(self.names) - 1)

    def _parse_by_line(self, data: bytes) -> pl.DataFrame:
        """The slow way, which copes with stray quotes and spare separators, and finds the faulty line."""
        width = len(self.names)
        needed = max(i for i, name in enumerate(self.names) if name) + 1
        lines, rows = [], []
        for line, _, cells in _records(data, self.separator, self.source):
            if cells[0].startswith("#") and not any(cells[1:]):
                continue
            if len(cells) < needed or any(cells[width:]):
                raise InputError(
                    f"{self.locate(line)}: the header has {needed} columns, but this row has {len(cells)}. "
                    "Give every row a cell for each column, empty if the value is missing, and delete notes "
                    "between or below the rows."
                )
            lines.append(line)
            rows.append([cell or None for cell in cells[:width]] + [None] * (width - len(cells)))
        frame = pl.DataFrame(rows, schema={str(i): pl.String for i in range(width)}, orient="row")
        return frame.insert_column(0, pl.Series("row", lines, dtype=pl.UInt32))


def _records(data: bytes, separator: str, source: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each non-empty row with the number of lines before it and up to its end."""
    reader = csv.reader(map(bytes.decode, io.BytesIO(data)), delimiter=separator, skipinitialspace=True)
    before = 0
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield before, reader.line_num, cells
            before = reader.line_num
    except csv.Error:
        raise InputError(
            f"{source}: a quote is never closed, or this is not a text table. Save it as CSV."
        ) from None


def open_text(content: Path | bytes, source: str, format: str = "CSV") -> Table:
    """Find the separator, header and decimal mark of a text table, and split the rest into blocks."""
    if isinstance(content, Path) and content.stat().st_size <= 2 * options.PART_BYTES:
        content = content.read_bytes()
    if isinstance(content, bytes):
        content = to_utf8(content, source).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        content = _one_resolution(content)
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        lines = io.BytesIO(file.read(_HEAD_BYTES) + file.readline(options.PART_BYTES)).readlines()
        if (len(lines) == 1 and isinstance(content, Path)) or any(b"\0" in line for line in lines):
            raise InputError(f"{source}: this is not a table of plain text. Save it as CSV in UTF-8.")
        head = to_utf8(b"".join(lines), source)
        separator, records, header = _find_table(head, source)
        rows = [cells for _, _, cells in records]
        names = [re.sub(r"^'(?='*[-=+@])", "", tidy(name)) for name in rows[header.row]]
        names += [""] * (
            max(map(len, rows[header.data :][:3]), default=0) - len(names) if names[-1] == "" else 0
        )
        options.check_size(source, len(names), options.MAX_COLUMNS, "columns", "Put the points in rows.")
        if header.data >= len(rows):
            raise InputError(f"{source}: there are no rows of data below the header.")
        first_line = records[header.data][0]
        edges = _edges(file, sum(map(len, lines[:first_line])))
    decimal = decimal_mark((cell for row in rows[header.data :] for cell in row[:400]), separator, source)
    sample = b"".join(io.BytesIO(head).readlines()[first_line : records[-1][1]])
    block = TextBlock(source, names, separator, decimal, sample, first_line)
    blocks = []
    for start, stop in pairwise(edges):
        if isinstance(content, Path):
            blocks.append(replace(block, content=content, start=start, stop=stop))
        else:
            blocks.append(replace(block, content=content[start:stop], start=content.count(b"\n", 0, start)))
    preamble = "\n".join("\t".join(row) for row in rows[: header.row])
    return Table(source, format, names, block.read(), blocks, edges[-1], header.units, preamble)


def _one_resolution(content: bytes) -> bytes:
    """Open-Meteo stacks a table per resolution: blank out all but the longest one with a temperature."""
    if b"utc_offset_seconds" not in content[:1000].lower():
        return content
    location, *tables = re.split(rb'(?im)^(?="?time"?[,;\t])', content)
    best = max(tables, key=lambda t: (b"temperature" in t.partition(b"\n")[0], t.count(b"\n")), default=b"")
    return location + b"".join(table if table is best else b"\n" * table.count(b"\n") for table in tables)


def _find_table(head: bytes, source: str) -> tuple[str, list[tuple[int, int, list[str]]], Header]:
    widest: Row = []
    faulty = []
    for separator in "\t;|,":
        if separator.encode() not in head:
            continue
        records = list(islice(_records(head, separator, source), _HEAD_ROWS))
        rows = [cells for _, _, cells in records]
        for i, (row, days) in enumerate(pairwise(rows[:20]), 1):
            if row[0].lower().startswith("export_res") and len(days) > 3:
                days[:] = _stamps_names(days, f"{source}, line {records[i][1]}")
                return separator, records, Header(i, i + 1)
        if header := find_header(rows):
            if header.sound:
                return separator, records, header
            faulty.append((separator, records, header))
        widest = max([widest, *rows[:20]], key=len)
    if faulty:
        return faulty[0]
    if not head.strip():
        raise InputError(f"{source} is empty.")
    seen = f" (its columns seem to be {listed(widest, 12)})" if widest else ""
    raise InputError(
        f"{source}: found no table with dates{seen}. It needs a header row and data below it, separated by "
        "commas, semicolons or tabs, with dates such as 2020-12-31 in a column or as the column names."
    )


def _stamps_names(row: Row, place: str) -> list[str]:
    """StaMPS-Visualizer has MATLAB day numbers, less one, in its second row."""
    try:
        days = [date.fromordinal(int(float(cell.replace(",", "."))) - 365) for cell in row[3:] if cell]
    except (ValueError, OverflowError):
        raise InputError(f"{place}: StaMPS exports have day numbers from column 4 on.") from None
    return ["longitude", "latitude", "velocity", *(f"{day:%Y%m%d}" for day in days)]


def _edges(file: BinaryIO, start: int) -> list[int]:
    """Offsets that split a file, from `start`, into blocks of whole lines."""
    size = file.seek(0, io.SEEK_END)
    edges = [start]
    while edges[-1] < size:
        file.seek(min(size, edges[-1] + options.PART_BYTES))
        file.readline()
        edges.append(file.tell())
    return edges
