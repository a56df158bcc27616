"""`analyze` a record, and `monitor` its later epochs."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm import io
from jaxnorm.analysis import inputs
from jaxnorm.analysis.engine import Engine, engine_for
from jaxnorm.analysis.fitting import Fitting
from jaxnorm.analysis.instalment import Instalment
from jaxnorm.analysis.methods import Foreign
from jaxnorm.analysis.model import Model
from jaxnorm.analysis.output import Destination, destination
from jaxnorm.analysis.passes import SHOWN_POINTS, Fit, Screen, screen_all, survey
from jaxnorm.analysis.result import Result
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.correlation import MEASURES
from jaxnorm.errors import InputError
from jaxnorm.normalizers.base import BlockNormalizer
from jaxnorm.normalizers.fitted import weather_for
from jaxnorm.normalizers.pca import REFERENCE_POINTS
from jaxnorm.normalizers.registry import as_normalizer

# Past either, MIC and Kendall's tau take longer than all the rest.
ALL_MEASURES_POINTS = 20_000
ALL_MEASURES_EPOCHS = 1_000
SAMPLE_VALUES = 8_000_000

Folder = str | os.PathLike | Destination | None


def analyze(
    displacement: Any,
    environment: Any = None,
    method: Any = "auto",
    baseline_until: Any = None,
    false_alarm_rate: float = 0.01,
    *,
    interval: Any = None,
    all_correlations: bool = False,
    out: Folder = None,
    format: str = "csv",
    scheduler: Any = None,
    progress: bool = False,
) -> Result:
    """Remove the environmental part, judge the sensors, and find what changed.

    Args:
        displacement: Epochs x points: a DataFrame, Series, array, DataArray, or a file that
            `jaxnorm.io.open_displacement` has opened.
        environment: Times x drivers, temperature first. It may have its own, denser clock.
        method: A built-in normalizer's name, or any `Normalizer`.
        baseline_until: The last healthy date (or row, without dates). None searches the whole record.
        false_alarm_rate: The chance that one healthy point raises an alarm in a year.
        interval: The time between rows that have no dates, such as "12D".
        all_correlations: Compute MIC and Kendall's tau on large records too.
        out: Write the result to this folder while it is computed, so that memory does not grow.
        format: Of the tables in `out`: "csv", "parquet" or "gpkg".
        scheduler: A Dask scheduler's address, or a `Client`, to do the work on a cluster.
        progress: Show progress bars on long work.

    Example:
        >>> result = analyze(displacement, environment, baseline_until="2016-06-30")
        >>> result.alarms
    """
    _check_rate(false_alarm_rate)
    normalizer, dated = as_normalizer(method), inputs.has_dates(displacement)
    interval = None if dated else inputs.as_interval(interval)
    source = inputs.as_source(displacement, interval)
    built_in = isinstance(normalizer, BlockNormalizer)
    if built_in and environment is None:
        weather_for(normalizer, None)
    weather = inputs.as_weather(environment, displacement, source)
    timeline = Timeline.of(source.epochs, weather, inputs.last_healthy(baseline_until, displacement, source))
    size: int | None = min(REFERENCE_POINTS, max(64, SAMPLE_VALUES // len(source.epochs)))
    if built_in and normalizer.reference_size() is None:
        size = None
    with destination(out, format) as folder, engine_for(scheduler, progress) as engine:
        if folder is not None:
            io.check_format(folder.format, source.layout, source.epochs)
        sample, parts, count, notes = survey(source, timeline.fitted, size, engine)
        fitting = Fitting.learn(normalizer, timeline, sample)
        fitting = fitting.completed(sample, None if built_in else _fit_foreign(fitting, parts))
        notes += _notes(environment)
        if not dated:
            notes.append(
                f"The rows have no dates, so they were given some, from {source.epochs[0]:%Y-%m-%d} on."
            )
        small = count <= ALL_MEASURES_POINTS and timeline.fitted <= ALL_MEASURES_EPOCHS
        if timeline.drivers and not (small or all_correlations):
            notes.append("MIC and Kendall's tau are left out on a record of this size, unless asked for.")
        fit = Fit(fitting, MEASURES if small or all_correlations else MEASURES[:2])
        baseline = fitting.baseline.finished()
        model = Model(baseline, timeline, sample.to_numpy(), source.layout, false_alarm_rate, interval)
        return _screen(model, fit, parts, count, 0, displacement, folder, engine, notes)


def monitor(
    model: Any,
    displacement: Any = None,
    environment: Any = None,
    *,
    false_alarm_rate: float | None = None,
    out: Folder = None,
    format: str = "csv",
    scheduler: Any = None,
    progress: bool = False,
) -> Result:
    """Judge later epochs with the model of an earlier `Result`, without fitting again.

    The result's series cover the new epochs. Its alarms cover the whole record, and are the same however
    that was split into instalments. Epochs already seen are skipped, and refused if their values changed.

    Args:
        model: `Result.model`, or what `load` made of it. It is not altered.
        displacement: The new epochs. None judges the record so far again, as for another rate.
        environment: The drivers at the new epochs.
        false_alarm_rate: A new rate, for the whole record.
        out, format, scheduler, progress: As in `analyze`.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"monitor needs the model of an analysis, with its limits, not a {type(model).__name__}. "
            "Pass the `model` of the result of `analyze`."
        )
    rate = model.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
    _check_rate(rate)
    seen, first_new = model.timeline.epochs, len(model.timeline.epochs)
    if displacement is None:
        displacement, first_new = pd.DataFrame(np.nan, seen[-1:], model.baseline.sample[:1]), 0
    displacement, dated = inputs.at_pass_time(displacement, model), inputs.has_dates(displacement)
    if not dated and model.interval is None:
        raise InputError("This model was fitted to dated epochs, so the new ones need dates too.")
    source = inputs.as_source(
        displacement, model.interval, 0 if dated else inputs.first_row(displacement, model)
    )
    with (
        destination(out, format) as folder,
        engine_for(scheduler, progress) as engine,
        tempfile.TemporaryDirectory(dir=folder.scratch if folder else None) as scratch,
    ):
        instalment = Instalment.read(model, source, Path(scratch, "values"), engine)
        if instalment.absent and inputs.lacks_names(displacement):
            raise InputError(
                f"The model has {instalment.shape[0]} points, and columns without names must be all."
            )
        timeline = model.timeline.extended(
            instalment.new_epochs, inputs.as_weather(environment, displacement, source)
        )
        if folder is not None:
            io.check_format(folder.format, model.layout, timeline.epochs)
        model = replace(model, timeline=timeline, sample=instalment.sample, false_alarm_rate=rate)
        if isinstance(foreign := model.baseline.method, Foreign):
            record = pd.DataFrame(
                np.hstack([instalment(part).values for part in instalment.parts]),
                timeline.epochs,
                foreign.normalized.columns,
            )
            method = Foreign.of(foreign.name, foreign.model, record, timeline.environment)
            model = replace(model, baseline=replace(model.baseline, method=method))
        notes = []
        if first_new:
            model = replace(model, layout=replace(model.layout, source=source.layout.source, notes=()))
            notes = [*source.layout.notes, *_notes(environment), *instalment.notes()]
        given = displacement if first_new else None
        return _screen(
            model, instalment, instalment.parts, instalment.shape[0], first_new, given, folder, engine, notes
        )


def _screen(
    model: Model,
    load: Any,
    parts: list,
    count: int,
    first_new: int,
    given: Any,
    folder: Destination | None,
    engine: Engine,
    notes: list[str],
) -> Result:
    foreign = isinstance(model.baseline.method, Foreign)
    if foreign:
        notes.append(f"There is no model file: {model.baseline.name} is not built in, so it cannot be saved.")
    lazy = isinstance(load, Fit) and getattr(given, "chunks", None) is not None
    keep = foreign or (folder is None and not lazy)
    screen = Screen(load, model.screening, model.layout, first_new, SHOWN_POINTS / count, folder, keep)
    outcome = screen_all(model, screen, parts, engine, notes)
    if folder is not None:
        outcome = outcome.moved_to(folder.finish(outcome.model, outcome.findings))
    return Result(outcome, first_new, given)


def _fit_foreign(fitting: Fitting, parts: list[io.Part]) -> Foreign:
    """Fit a user's normalizer to all points at once, without the changes that Auto finds in them."""
    timeline, baseline, chunks = fitting.timeline, fitting.baseline, [part.read() for part in parts]
    record = pd.concat([pd.DataFrame(c.values, timeline.epochs, c.points) for c in chunks], axis=1)
    healthy = record
    if timeline.searched:
        fits = fitting.with_auto(record.to_numpy(), baseline.sample.get_indexer(record.columns))
        healthy = record - fits.changes(timeline.clock)
    fitted = baseline.normalizer.fit(healthy.iloc[: timeline.fitted], timeline.environment)
    return Foreign.of(type(baseline.normalizer).__name__, fitted, record, timeline.environment)


def _notes(environment: Any) -> list[str]:
    return list(getattr(environment, "attrs", {}).get("notes", ()))


def _check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"The false-alarm rate is a chance per point and year, between 0 and 1, not {rate}.")
