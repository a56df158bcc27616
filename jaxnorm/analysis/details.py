"""The whole story of single points, for figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.analysis.model import Model
from jaxnorm.analysis.screening import Points
from jaxnorm.core.blocks import take_points
from jaxnorm.core.conditions import Conditions
from jaxnorm.core.record import listing
from jaxnorm.errors import InputError
from jaxnorm.io.layout import hash_ids
from jaxnorm.report.content import Detail

CURVE_POINTS = 40


def details(
    model: Model, alarms: pd.DataFrame, hashes: Sequence[np.ndarray], names: Sequence[Any]
) -> list[Detail]:
    """A `Detail` for each name. `hashes` are those of each part's points, so that few parts are loaded."""
    wanted = pd.Index(list(names), dtype=object, tupleize_cols=False)
    found: dict[Any, Detail] = {}
    for shelf, held in zip(model.shelves, hashes, strict=True):
        if np.isin(hash_ids(wanted), held).any():
            points = shelf.load()
            which = np.flatnonzero(points.ids.isin(wanted))
            arrays = take_points((points.values, points.fits, points.correlations), which)
            found |= _details(
                model, alarms, Points(points.ids[which], points.attributes.iloc[which], *arrays)
            )
    if unknown := [name for name in wanted if name not in found]:
        raise InputError(f"The result has no point {listing(unknown)}.")
    return [found[name] for name in wanted]


def _details(model: Model, alarms: pd.DataFrame, points: Points) -> dict[Any, Detail]:
    timeline, screened = model.timeline, model.screening(points)
    watched = np.arange(len(timeline.epochs))[:, None] >= timeline.watched
    columns = {
        "measured": points.values,
        "environmental": points.values - screened.normalized,
        "normalized": screened.normalized,
        "residuals": screened.residuals,
        "chart": np.where(watched & np.isfinite(screened.normalized), screened.chart, np.nan),
    }
    if timeline.drivers:
        temperature = timeline.conditions.drivers[:, 0]
        grid, curve, margin = _steady_response(model, points, screened.table)
        scatter = (screened.residuals - points.fits.changes(timeline.clock) + points.fits.lift)[
            : timeline.fitted
        ]
        thermal = np.full(points.values.shape, np.nan)
        thermal[: timeline.fitted] = scatter + np.transpose(
            [np.interp(temperature[: timeline.fitted], grid, own) for own in curve.T]
        )
        columns |= {"temperature": np.broadcast_to(temperature[:, None], thermal.shape), "thermal": thermal}
    found = {}
    for number, name in enumerate(points.ids):
        series = pd.DataFrame(
            {label: values[:, number] for label, values in columns.items()}, timeline.epochs
        )
        response = None
        if timeline.drivers:
            middle, half = curve[:, number], margin[:, number]
            response = pd.DataFrame({"response": middle, "low": middle - half, "high": middle + half}, grid)
        found[name] = Detail(name, series, response, alarms[alarms["point"].isin([name])])
    return found


def _steady_response(model: Model, points: Points, table: pd.DataFrame) -> tuple[np.ndarray, ...]:
    """Temperatures, the response once each has soaked in, and the half-width of its 95% interval."""
    timeline, stage, state = model.timeline, model.baseline.auto.stages[0], points.fits.auto[0]
    seen = timeline.baseline.drivers[timeline.baseline.known, 0]
    rows = len(timeline.epochs)  # to use the code that is compiled already
    grid = np.linspace(seen.min(), seen.max(), min(rows, CURVE_POINTS))
    drivers = np.tile(stage.center, (rows, 1))
    drivers[: len(grid), 0] = grid
    steady = Conditions(np.zeros(rows), drivers, np.repeat(drivers[..., None], len(timeline.lags), axis=2))
    curve = stage.predictor(steady, model.sample)(state, np.zeros((rows, len(points.ids))))[: len(grid)]
    slope = (table["thermal_coefficient_high"] - table["thermal_coefficient"]).to_numpy(float)
    # The level is known about as well as the slope is over one standard deviation of the temperature.
    return grid, curve, np.outer(np.hypot(grid - stage.center[0], stage.scale[0]), slope)
