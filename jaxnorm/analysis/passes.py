"""The two passes over a record's parts: one to draw the sample, and one to screen every point."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm import io
from jaxnorm.analysis.alarms import with_q_values
from jaxnorm.analysis.details import details
from jaxnorm.analysis.engine import Engine
from jaxnorm.analysis.fitting import Fitting
from jaxnorm.analysis.model import InMemory, Model, Shelf
from jaxnorm.analysis.output import Destination, with_attributes
from jaxnorm.analysis.packing import pack
from jaxnorm.analysis.screening import Points, Screened, Screening
from jaxnorm.analysis.storage import InFile
from jaxnorm.analysis.timeline import FEWEST_EPOCHS
from jaxnorm.core.sampling import bottom_k, sampling_keys
from jaxnorm.correlation import coefficients
from jaxnorm.errors import InputError
from jaxnorm.io.layout import hash_ids
from jaxnorm.report.content import Detail, Findings

# Rows of the points table that the report gets to see.
SHOWN_POINTS = 20_000
SHOWN_ALARMED = 5_000
SILENT_EPOCHS = 10


class Survey(NamedTuple):
    """What the first pass found."""

    sample: pd.DataFrame
    parts: list[io.Part]  # those that have points
    points: int
    notes: list[str]


def survey(source: io.Source, fitted: int, size: int | None, engine: Engine) -> Survey:
    """Check the points' names, and draw a sample of them that does not depend on their order."""
    hashes, parts, notes, best = [], [], [], None
    for part, (own, said, drawn) in zip(
        source.parts, engine.map(partial(_draw, fitted, size), source.parts, "Reading"), strict=True
    ):
        hashes.append(own)
        notes += said
        if len(own):
            parts.append(part)
            if best is not None:
                drawn = np.append(best[0], drawn[0]), best[1].append(drawn[1]), np.hstack([best[2], drawn[2]])
            best = _lowest(size, *drawn)
    io.check_points(source, hashes)
    if best is None or not len(best[0]):
        raise InputError(
            f"{source.layout.source}: no point can be fitted. Each needs {FEWEST_EPOCHS} finite values "
            "in the baseline, not all the same."
        )
    return Survey(
        pd.DataFrame(best[2], source.epochs, best[1]),
        parts,
        sum(map(len, hashes)),
        list(dict.fromkeys(notes)),
    )


def _draw(fitted: int, size: int | None, part: io.Part) -> tuple[np.ndarray, tuple, tuple]:
    chunk = part.read()
    tickets = sampling_keys(chunk.values[:fitted], FEWEST_EPOCHS) if len(chunk.points) else np.zeros(0)
    return chunk.hashes(), chunk.notes, _lowest(size, tickets, chunk.points, chunk.values)


def _lowest(size: int | None, tickets: np.ndarray, points: pd.Index, values: np.ndarray) -> tuple:
    kept = bottom_k(tickets, size)
    return tickets[kept], points[kept], np.take(values, kept, axis=1)


@dataclass(frozen=True, eq=False)
class Fit:
    """Reads a part of the source and fits its points."""

    fitting: Fitting
    measures: Sequence[str]

    def __call__(self, part: io.Part) -> Points:
        chunk, timeline = part.read(), self.fitting.timeline
        correlations = {}
        if timeline.drivers:
            correlations = coefficients(
                timeline.baseline.drivers[:, 0], chunk.values[: timeline.fitted], self.measures
            )
        fits = self.fitting(chunk.values, chunk.points)
        return Points(chunk.points, chunk.attributes, chunk.values, fits, correlations)


@dataclass(frozen=True, eq=False)
class InSource:
    """Points that stay in their lazy source, and are fitted again when they are needed."""

    fit: Fit
    part: io.Part

    def load(self) -> Points:
        return self.fit(self.part)


class Digest(NamedTuple):
    """What is kept of a part once it has been screened."""

    hashes: np.ndarray
    counts: Counter
    alarms: pd.DataFrame
    shown: pd.DataFrame
    alarmed: pd.DataFrame
    shelf: Shelf | None
    screened: Screened | None


@dataclass(frozen=True, eq=False)
class Screen:
    """Screens one part, and writes its results or keeps them."""

    load: Any  # turns a part into `Points`
    screening: Screening
    layout: io.Layout
    first_new: int
    shown_share: float
    out: Destination | None
    keep: bool

    def __call__(self, numbered: tuple[int, object]) -> Digest:
        number, part = numbered
        points = self.load(part)
        screened = self.screening(points)
        shelf: Shelf | None = InMemory(points) if self.keep else None
        if self.out is not None:
            self.out.write_part(number, self.layout, self.screening.timeline.epochs, points, screened)
            if not self.keep:
                shelf = InFile(self.out.scratch / f"model-{number}")
                shelf.path.write_bytes(pack(points))
        table, hashes = with_attributes(points, screened), hash_ids(points.ids)
        counts = Counter(points=len(table), missing=int(np.isnan(points.values).sum()))
        checked = np.isfinite(screened.normalized[self.screening.timeline.watched :])
        counts["checked"] = int(checked.sum())
        counts["silent"] = int(((points.fits.status == 0) & ~checked[-SILENT_EPOCHS:].any(0)).sum()) * bool(
            len(checked)
        )
        for column in ("status", "verdict", "reason"):
            counts.update(
                {f"{column}:{value}": int(n) for value, n in table[column].value_counts().items() if n}
            )
        shown = table[hashes / 2.0**64 <= self.shown_share]
        alarmed = table[table["possible_damage"]]
        return Digest(hashes, counts, screened.alarms, shown, alarmed, shelf, screened if self.keep else None)


class Outcome(NamedTuple):
    """Of the second pass."""

    model: Model
    findings: Findings
    screened: list[Screened] | None  # each part's results, where they were kept
    hashes: list[np.ndarray]  # of each part's points

    def moved_to(self, model: Model) -> "Outcome":
        """With the same model, whose points are now kept elsewhere."""
        model = with_screening(model, self.model.screening)
        findings = replace(self.findings, details=partial(details, model, self.findings.alarms, self.hashes))
        return self._replace(model=model, findings=findings)


def screen_all(
    model: Model, screen: Screen, parts: Sequence, engine: Engine, notes: Sequence[str]
) -> Outcome:
    """Screen every part, and reduce their digests to findings of a bounded size."""
    screening, timeline = screen.screening, model.timeline
    digests: list[Digest] = []
    alarmed: list[pd.DataFrame] = []
    alarms = [] if screening.shared.alarms is None else [screening.shared.alarms]
    for digest in engine.map(screen, list(enumerate(parts)), "Screening"):
        digests.append(digest._replace(alarmed=None))
        alarms.append(digest.alarms)
        alarmed.append(digest.alarmed)
        if sum(map(len, alarmed)) > 4 * SHOWN_ALARMED:
            alarmed = [_strongest(alarmed, with_q_values(_joined(alarms), 1))]
    counts = sum((digest.counts for digest in digests), Counter())
    charts = counts["status:ok"] + (screening.shared.series is not None)
    table = with_q_values(_joined(alarms), charts)
    shelves = [
        digest.shelf or InSource(screen.load, part) for digest, part in zip(digests, parts, strict=True)
    ]
    model = with_screening(replace(model, shelves=shelves), screening)
    series, hashes = screening.shared.series, [digest.hashes for digest in digests]
    watched = (len(timeline.epochs) - timeline.watched) * counts["status:ok"]
    years = timeline.clock.years_from(timeline.watched) * counts.pop("checked", 0) / max(watched, 1)
    if silent := counts.pop("silent", 0):
        since = timeline.epochs[max(timeline.watched, len(timeline.epochs) - SILENT_EPOCHS)]
        notes = [
            *notes,
            f"{silent} of the points could not be checked since {since:%Y-%m-%d} or longer: "
            "values or drivers are missing.",
        ]
    findings = Findings(
        layout=model.layout,
        epochs=timeline.epochs,
        drivers=timeline.drivers,
        method=model.baseline.name,
        baseline_until=None if timeline.searched else timeline.epochs[timeline.fitted - 1],
        new_since=timeline.epochs[screen.first_new] if 0 < screen.first_new < len(timeline.epochs) else None,
        false_alarm_rate=screening.rate,
        expected_false_alarms=float(-np.log1p(-screening.rate) * years * charts),
        counts={"missing": 0, **counts},
        sample=_joined([digest.shown for digest in digests]),
        alarmed=_strongest(alarmed, table),
        alarms=table,
        notes=(*notes, *timeline.notes()),
        details=partial(details, model, table, hashes),
        shared=None if series is None else Detail(None, series, None, table[table["scope"] == "shared"]),
    )
    screened = [digest.screened for digest in digests if digest.screened is not None]
    return Outcome(model, findings, screened or None, hashes)


def with_screening(model: Model, screening: Screening) -> Model:
    """The same model, spared from working out its screening again."""
    vars(model)["screening"] = screening
    return model


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables[:1])


def _strongest(alarmed: list[pd.DataFrame], alarms: pd.DataFrame) -> pd.DataFrame:
    table = _joined(alarmed)
    rows = table.index.get_indexer(alarms["point"].dropna().drop_duplicates().to_numpy())
    return table.iloc[rows[rows >= 0][:SHOWN_ALARMED]]
