"""Screen the movement that the sampled points share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.analysis.alarms import alarm_table
from jaxnorm.analysis.remover import Remover
from jaxnorm.core.status import Status
from jaxnorm.monitoring.changes import Changes
from jaxnorm.monitoring.shared import sizes_at_points


class Shared(NamedTuple):
    """The outcome. With too few points there is none, and without an alarm only the series."""

    series: pd.DataFrame | None = None  # the median point's, and the chart
    alarms: pd.DataFrame | None = None
    changes: Changes | None = None  # (alarms, 1)
    remover: Remover | None = None  # which does not take those changes for the environment


def screen_shared(remover: Remover, rate: float) -> Shared:
    """Run the shared chart on the remover's sample."""
    baseline, timeline, clock = remover.baseline, remover.timeline, remover.timeline.clock
    fits, chart = baseline.sample_fits, baseline.shared_chart
    if chart is None:
        return Shared()
    if len(fits.shared.onset):  # kept out of the fit, but the chart has to see them
        remover = Remover(baseline, timeline, remover.sample + fits.shared.total(clock))
    left, watched = remover.shared_series(fits.auto, remover.sample)
    statistic, detected, found, p_values = chart.run(watched, rate, clock, timeline.watched)
    scatter = np.nanmedian(np.nanstd(left.values[: clock.fitted, fits.auto[0]["status"] == Status.OK], 0))
    statistic[: timeline.watched] = np.nan
    series = pd.DataFrame({"normalized": watched.values[:, 0] * scatter, "chart": statistic}, timeline.epochs)
    if not len(detected):
        return Shared(series)
    changes = Changes(*(array[:, None] for array in found))
    at_points = sizes_at_points(changes, left, clock)
    found = found._replace(size=_typical(at_points.size))
    alarms = alarm_table(timeline, "shared", [None] * len(detected), detected, found, p_values)
    return Shared(
        series, alarms, changes, Remover(baseline, timeline, remover.sample - at_points.total(clock))
    )


def _typical(sizes: np.ndarray) -> np.ndarray:
    """For each shared change, the median size at the points that have at least half as much as the most."""
    large = np.abs(sizes) >= np.quantile(np.abs(sizes), 0.9, axis=1, keepdims=True) / 2
    return np.nanmedian(np.where(large, sizes, np.nan), axis=1)
