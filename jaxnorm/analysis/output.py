"""The files of a result, written part by part and published together."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaxnorm import io
from jaxnorm.analysis.judge import Judged, Points
from jaxnorm.analysis.model import Model
from jaxnorm.analysis.saving import partitions_of, save
from jaxnorm.errors import InputError
from jaxnorm.report.content import Findings
from jaxnorm.storage import can_save

MODEL = "model.jaxnorm"
TABLES = ("normalized", "points", "alarms")


@dataclass(frozen=True)
class Destination:
    """A staging folder, whose files will appear in `final`."""

    staging: Path
    final: Path
    format: str
    reading: dict[str, Any] | None = None  # the command's options for reading files, to save with the model

    @property
    def scratch(self) -> Path:
        """For pieces, which are not published."""
        return self.staging / "pieces"

    def write_part(
        self, number: int, layout: io.Layout, epochs: pd.DatetimeIndex, points: Points, judged: Judged
    ) -> None:
        """Write some points' series over the whole record, and their rows of the points table."""
        series = self._piece("normalized", number)
        io.write_series_piece(
            series, self.format, layout, epochs, points.ids, judged.normalized, points.attributes
        )
        io.write_table_piece(
            self._piece("points", number), self.format, layout, with_attributes(points, judged)
        )

    def finish(self, model: Model, findings: Findings) -> Model:
        """Join the pieces, and add the report and the model. Returns the model as it will be on disk."""
        from jaxnorm.report.page import write_report

        io.write_table_piece(self._piece("alarms", 0), self.format, model.layout, findings.alarms)
        for table in TABLES:
            pieces = [self._piece(table, n) for n in range(1 if table == "alarms" else len(model.partitions))]
            io.join_pieces(pieces, self.staging / f"{table}.{self.format}", self.format, model.layout)
        write_report(findings, self.staging)
        if not can_save(model.method):
            return model
        model = replace(model, reading=self.reading or model.reading)
        save(model, self.staging / MODEL)
        return replace(model, partitions=partitions_of(self.staging / MODEL, self.final / MODEL))

    def _piece(self, table: str, number: int) -> Path:
        return self.scratch / f"{table}-{number}"


@contextmanager
def destination(
    out: str | os.PathLike | Destination | None,
    format: str,
    inputs: Iterable[str | os.PathLike] = (),
    advancing: Sequence[str | os.PathLike] = (),
) -> Iterator[Destination | None]:
    """Stage a result for `out`. `inputs` are never replaced; a model that is `advancing` may be."""
    if out is None or isinstance(out, Destination):
        yield out
        return
    if format not in io.FORMATS:
        raise InputError(f"Unknown output format {format!r}. Choose one of {', '.join(io.FORMATS)}.")
    names = [*(f"{table}.{format}" for table in TABLES), "report.html", "normalized.png", MODEL]
    with io.staged_output(out, inputs=inputs, names=names, replace=advancing) as staging:
        staged = Destination(staging, Path(out).expanduser().absolute(), format)
        staged.scratch.mkdir()
        yield staged


def with_attributes(points: Points, judged: Judged) -> pd.DataFrame:
    """The points table with the input's own columns, under other names where ours have taken theirs."""
    table, taken = judged.table, {"point", *judged.table.columns}
    if points.attributes.columns.empty:
        return table
    attributes = points.attributes.rename(
        columns=lambda name: f"input_{name}" if name.lower() in taken else name
    )
    return pd.concat([table, attributes.set_axis(table.index)], axis=1)
