"""`analyze` a record, and `monitor` its later epochs."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm import io
from jaxnorm.analysis import inputs
from jaxnorm.analysis.baseline import Baseline
from jaxnorm.analysis.engine import Engine, engine_for
from jaxnorm.analysis.instalment import Instalment
from jaxnorm.analysis.judge import Judge, Points
from jaxnorm.analysis.methods import CustomMethod
from jaxnorm.analysis.model import Model
from jaxnorm.analysis.output import Destination, destination
from jaxnorm.analysis.result import Result
from jaxnorm.analysis.screening import SHOWN_POINTS, Reader, Screen, screen_all
from jaxnorm.analysis.surroundings import Surroundings
from jaxnorm.analysis.survey import Survey, survey
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.correlation import MEASURES
from jaxnorm.errors import InputError
from jaxnorm.normalizers.base import BlockNormalizer
from jaxnorm.normalizers.chain import Chain
from jaxnorm.normalizers.fitted import weather_for
from jaxnorm.normalizers.pca import REFERENCE_POINTS
from jaxnorm.normalizers.registry import as_normalizer, method_name
from jaxnorm.storage import can_save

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
        baseline_until: The last healthy date (a row, without dates). None searches the whole record.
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
    environment = io.drivers_of(displacement) if environment is None else environment
    if isinstance(normalizer, BlockNormalizer) and environment is None:
        weather_for(normalizer, None)
    interval = None if dated else inputs.as_interval(interval)
    source = inputs.as_source(displacement, interval)
    weather = inputs.as_weather(environment, displacement, source)
    until = inputs.last_healthy(baseline_until, displacement, source)
    timeline = Timeline.of(source.epochs, weather, until, inputs.quantities(environment, weather))
    with destination(out, format) as folder, engine_for(scheduler, progress) as engine:
        if folder is not None:
            io.check_format(folder.format, source.layout, source.epochs)
        model, judge, found = learn(normalizer, source, timeline, false_alarm_rate, engine)
        notes = found.notes + _notes(environment)
        if not dated:
            notes.append(
                f"The rows have no dates, so they were given some, from {source.epochs[0]:%Y-%m-%d} on."
            )
        small = found.points <= ALL_MEASURES_POINTS and timeline.fitted <= ALL_MEASURES_EPOCHS
        if timeline.drivers and not (small or all_correlations):
            notes.append("MIC and Kendall's tau are left out on a record of this size, unless asked for.")
        reader = Reader(judge, model.sample.columns, MEASURES if small or all_correlations else MEASURES[:2])
        model = replace(model, interval=interval)
        return _screen(
            model, judge, reader, found.parts, found.points, 0, displacement, folder, engine, notes
        )


def learn(
    normalizer: Any, source: io.Source, timeline: Timeline, rate: float, engine: Engine
) -> tuple[Model, Judge, Survey]:
    """Draw a sample of the points, and learn from it all that they have in common."""
    built_in = isinstance(normalizer, BlockNormalizer)
    size = min(REFERENCE_POINTS, max(64, SAMPLE_VALUES // len(source.epochs)))
    found = survey(
        source, timeline.fitted, None if built_in and normalizer.reference_size() is None else size, engine
    )
    sample, fitted = found.sample.to_numpy(), slice(timeline.fitted)
    around = Surroundings.of(timeline, sample)
    baseline = Baseline.learn(around, sample, size)
    model = Model(normalizer, None, baseline, timeline, found.sample, source.layout, rate, None)
    judge = Judge.of(model.name, baseline, around, sample, rate)
    if not built_in:
        chunks = [part.read() for part in found.parts]
        record = pd.concat([pd.DataFrame(c.values, timeline.epochs, c.points) for c in chunks], axis=1)
        healthy = pd.DataFrame(
            np.hstack([judge.healthy(c.values) for c in chunks]), record.index, record.columns
        )
        custom = normalizer.fit(healthy.iloc[fitted], timeline.environment)
        model = replace(model, fitted_method=CustomMethod.of(custom, record, timeline.environment))
    elif method_name(normalizer) != "auto" or not normalizer.trend:
        healthy = model.unchanged_sample(judge)[fitted]
        model = replace(
            model, fitted_method=Chain.learn(normalizer, around.conditions.at(fitted), healthy, dated=True)
        )
    return model, model.with_method(judge), found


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
        displacement, first_new = pd.DataFrame(np.nan, seen[-1:], model.sample.columns[:1]), 0
    environment = io.drivers_of(displacement) if environment is None else environment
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
        sample = pd.DataFrame(instalment.sample, timeline.epochs, model.sample.columns)
        model = replace(model, timeline=timeline, sample=sample, false_alarm_rate=rate)
        if isinstance(custom := model.fitted_method, CustomMethod):
            record = pd.DataFrame(
                np.hstack([instalment(part).values for part in instalment.parts]),
                timeline.epochs,
                custom.normalized.columns,
            )
            model = replace(model, fitted_method=CustomMethod.of(custom.model, record, timeline.environment))
        notes = []
        if first_new:
            layout = replace(
                model.layout, source=source.layout.source, notes=(), unfinished=instalment.unfinished
            )
            model = replace(model, layout=layout)
            notes = [*source.layout.notes, *_notes(environment), *instalment.notes()]
        given = displacement if first_new else None
        return _screen(
            model,
            model.judge(),
            instalment,
            instalment.parts,
            instalment.shape[0],
            first_new,
            given,
            folder,
            engine,
            notes,
        )


def _screen(
    model: Model,
    judge: Judge,
    load: Callable[[Any], Points],
    parts: list,
    count: int,
    first_new: int,
    given: Any,
    folder: Destination | None,
    engine: Engine,
    notes: list[str],
) -> Result:
    """Judge every part, rank what was found, and write it."""
    if not (savable := can_save(model.method)):
        notes.append(f"There is no model file: {model.name} is not built in as it is, so it cannot be saved.")
    lazy = isinstance(load, Reader) and getattr(given, "chunks", None) is not None
    keep = not savable or (folder is None and not lazy)
    screen = Screen(load, judge, model.layout, SHOWN_POINTS / count, folder, keep)
    outcome = screen_all(model, screen, parts, first_new, engine, notes)
    if folder is not None:
        outcome = outcome.moved_to(folder.finish(outcome.model, outcome.findings))
    return Result(outcome, first_new, given)


def _notes(environment: Any) -> list[str]:
    return list(getattr(environment, "attrs", {}).get("notes", ()))


def _check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"The false-alarm rate is a chance per point and year, between 0 and 1, not {rate}.")
