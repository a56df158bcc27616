"""A chart for changes that points share, which would otherwise vanish as a shared effect."""

from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Array, Arrays
from jaxnorm.core.blocks import take_points
from jaxnorm.monitoring.changes import Changes, describe_alarms, search_record, sizes_in
from jaxnorm.monitoring.detector import Detector, Healthy
from jaxnorm.monitoring.noise import NoisePrior
from jaxnorm.monitoring.residuals import Clock, Residuals

# Many points average their noise away, but not the model's errors. This variance, in units of one point's,
# keeps the chart from reacting to shifts that no point would notice.
FLOOR = 0.5
# Alarms of several series within this many epochs are one change.
TOGETHER = 10


class SharedAlarms(NamedTuple):
    """The outcome of the shared chart."""

    statistic: np.ndarray  # (epochs,)
    detected: np.ndarray  # (alarms,)
    changes: Changes  # (alarms,)
    p_values: np.ndarray


def shared_series(left: Residuals, scores: np.ndarray | None, clock: Clock) -> Residuals:
    """The median point, in units of its own scatter, and the scores of each shared effect.

    `left` is what the drivers leave of the sampled points, without their trends. A change in most points
    moves the median, and one in a group that already moves together moves a score.
    """
    known = np.isfinite(left.values)
    ordered = np.sort(left.values / (np.nanstd(left.values[: clock.fitted], 0) + 1e-30), axis=1)
    count = known.sum(1, keepdims=True)
    middle = np.take_along_axis(ordered, np.hstack([(count - 1) // 2, count // 2]).clip(0), 1).mean(1)
    values = middle[:, None] if scores is None else np.column_stack([middle, scores])
    values[count[:, 0] < min(2, known.shape[1])] = np.nan
    some = take_points(left, slice(64))
    scatter = np.nanstd(some.values[: clock.fitted], 0) + 1e-30
    part, columns = some.environmental / scatter, np.ones(values.shape[1])
    typical = part @ np.sign(np.nansum(part * part[:, :1], 0)) / len(scatter)
    beyond = (some.extrapolated / scatter).mean(1)
    return Residuals(values, np.outer(typical, columns), np.outer(beyond, columns), 0 * columns[None])


def search_shared(series: Residuals, clock: Clock) -> Changes:
    """(changes, 1) clear changes anywhere in the fitted epochs of the shared series."""

    def without(which: np.ndarray, total: np.ndarray) -> Residuals:
        return Residuals(series.values[:, which] - total, *(array[:, which] for array in series[1:]))

    found = search_record(series, without, NoisePrior.learn(series.values, clock), clock)
    # The median of many points is precise enough to show shifts that matter to none of them.
    reach = np.abs(found.size) * found.shapes(clock).max(0)
    kept = np.flatnonzero(reach > 2 * np.sqrt(FLOOR))
    distinct: list[int] = []
    for place in kept[np.argsort(-np.abs(found.score.flat[kept]))]:
        if all(abs(found.onset.flat[place] - found.onset.flat[other]) > 2 for other in distinct):
            distinct.append(place)
    return Changes(*(array.ravel()[distinct[:3], None] for array in found))


def sizes_at_points(shared: Changes, left: Residuals, clock: Clock) -> Changes:
    """(changes, points) how much of (changes, 1) shared changes each point has."""
    sizes = sizes_in(left, shared.shapes(clock), clock)
    return Changes(*(np.broadcast_to(array, sizes.shape).copy() for array in shared))._replace(size=sizes)


class SharedChart(NamedTuple):
    """The detector of the shared series. Together they count as one more point."""

    detector: Detector
    state: Array

    @classmethod
    def learn(cls, series: Residuals, clock: Clock) -> "SharedChart":
        """From the baseline's epochs of the series."""
        optimism = np.ones(series.values.shape[1])
        detector = Detector.learn(Healthy(series, optimism, clock))
        state: Arrays = detector.fit(series.values, optimism, clock)
        return cls(detector, state)

    def run(self, series: Residuals, rate: float, clock: Clock, start: int) -> SharedAlarms:
        """Chart the series from epoch `start` on."""
        count = series.values.shape[1]
        series = series._replace(doubt=np.full((1, count), FLOOR))
        statistic = self.detector.chart(series, self.state, rate / count, clock, start)
        column, detected = np.nonzero(statistic.T > 1)
        changes = describe_alarms(series, self.state, clock, start, detected, column)
        first: list[int] = []
        for alarm in np.argsort(detected, kind="stable"):
            if not first or detected[alarm] > detected[first[-1]] + TOGETHER:
                first.append(alarm)
        changes = Changes(*(array[first] for array in changes))
        # A change cannot begin before the one ahead of it was signalled.
        changes.onset[1:] = np.maximum(changes.onset[1:], detected[first][:-1] + 1)
        p_values = self.detector.p_values(changes.score, rate, clock, start)
        return SharedAlarms(statistic.max(1), detected[first], changes, p_values)
