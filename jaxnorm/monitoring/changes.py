"""When a change began, whether it is a step or a drift, and how large it is."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Arrays
from jaxnorm.core.blocks import block_width, filter_width, map_blocks, put_points, take_points
from jaxnorm.monitoring.noise import NoisePrior, noise_of, white_noise
from jaxnorm.monitoring.residuals import Clock, Residuals
from jaxnorm.numerics.kalman import Epoch, likeliest_change

# An alarm is described from at most this many epochs around it.
WINDOW = 4096
# And from at most this many after its signal, or later damage would redate it.
HINDSIGHT = 60
# The search of a whole record keeps at most this many changes of a point out of its fit.
MOST_CHANGES = 3
# On a shorter record the seasons can mask a step from a rough look, so every point gets a close one.
GLANCE_EPOCHS = 150
YOUNGEST_DRIFT = 6  # epochs


class Changes(NamedTuple):
    """Arrays of one shape, with an entry for each change."""

    onset: np.ndarray  # the first epoch that it affects
    drift: np.ndarray  # or else a step
    size: np.ndarray  # in the point's units; per length of the baseline for a drift
    score: np.ndarray  # the size in standard errors

    @classmethod
    def blank(cls, count: int, points: int) -> "Changes":
        """(count, points) changes of size zero."""
        return cls(*(np.zeros((count, points), kind) for kind in (int, bool, float, float)))

    def shapes(self, clock: Clock) -> np.ndarray:
        """(epochs, ...) each change at unit size."""
        since = np.subtract.outer(clock.time, clock.time[self.onset])
        return np.where(self.drift, since.clip(0), since >= 0)

    def total(self, clock: Clock) -> np.ndarray:
        """(epochs, points) the sum of (changes, points) changes."""
        total, some = np.zeros((len(clock.time), self.size.shape[1])), self.size.any(0)
        changed = take_points(self, some)
        total[:, some] = (changed.shapes(clock) * changed.size).sum(1)
        return total


def describe_alarms(
    residuals: Residuals, state: Arrays, clock: Clock, start: int, detected: np.ndarray, point: np.ndarray
) -> Changes:
    """The change behind each alarm, from the epochs around it, up to the point's next one.

    Alarms are in order of point, then of time. `start` is the first epoch that was watched.
    """
    if not len(point):
        return Changes(*(array[0] for array in Changes.blank(1, 0)))
    epochs, follows = len(clock.time), np.append(False, point[1:] == point[:-1])
    first = np.where(follows, np.roll(detected, 1) + 1, start)
    length = min(epochs, WINDOW)
    width = filter_width(length, len(point))
    onset = np.maximum(detected - 1, first)

    def locate(alarm: np.ndarray) -> Changes:
        rows = np.arange(length)[:, None] + (detected[alarm] - length // 2).clip(0, epochs - length)
        own = take_points((residuals, state), point[alarm])
        whole = own[0].for_filter(clock, own[1]["sigma"])
        window = Epoch(*(np.take_along_axis(array, rows, 0) for array in whole))
        window = window._replace(residual=np.where(rows < end[alarm], window.residual, np.nan))
        restart = np.isin(rows + point[alarm] * epochs, onset + point * epochs) & (rows < first[alarm])
        found = _likeliest(window, own[1], clock, restart, (rows >= first[alarm]) & (rows <= detected[alarm]))
        return found._replace(onset=found.onset + rows[0])

    # Neighbouring changes bound each other, so their onsets are found twice.
    for _ in range(1 + follows.any()):
        end = np.where(np.roll(follows, -1), np.roll(onset, -1), epochs).clip(max=detected + HINDSIGHT)
        changes = map_blocks(locate, np.arange(len(point)), width)
        onset = changes.onset
    return changes


def search_record(
    residuals: Residuals,
    refit: Callable[[np.ndarray, np.ndarray], Residuals],
    prior: NoisePrior,
    clock: Clock,
) -> Changes:
    """(changes, points) clear changes anywhere in the fitted epochs; size zero where there are fewer.

    A change spoils the fit and inflates the noise that it is judged by. So suspects are picked as if the
    noise were white, taken out by `refit(points, changes' total)`, and judged again.
    """
    epochs, points = residuals.values.shape
    found = Changes.blank(MOST_CHANGES, points)
    clear = np.sqrt(2 * np.log(epochs) + 12)
    active = np.arange(points)
    if epochs >= GLANCE_EPOCHS:
        glance = partial(_rough_score, clock.time)
        active = np.flatnonzero(
            map_blocks(glance, residuals.values, block_width(epochs, points)) > 0.65 * clear
        )
    if not len(active):
        return found
    residuals = take_points(residuals, active)
    for number in range(MOST_CHANGES):
        trial = take_points(Changes(*(array[: number + 1] for array in found)), active)
        _place_last(trial, residuals, white_noise(residuals.values), clock)
        if not (suspect := np.abs(trial.score[-1]) > clear - 1).any():
            break
        active, trial, residuals = take_points((active, trial, residuals), suspect)
        total = _resized(trial, residuals, clock)
        residuals = refit(active, total)
        noise = prior.fit(residuals.values, clock)
        residuals = residuals._replace(values=residuals.values + total)
        _place_last(trial, residuals, noise, clock)
        total = _resized(trial, residuals, clock)
        # Slow noise can look like a change, so the change has to explain the record better than any noise.
        others = total - trial.shapes(clock)[:, -1] * trial.size[-1]
        gain = prior.evidence(residuals.values - total, clock) - prior.evidence(
            residuals.values - others, clock
        )
        if not (proven := (np.abs(trial.score[-1]) > clear) & (gain > clear**2 / 2)).any():
            break
        active, trial, residuals = take_points((active, trial, residuals), proven)
        put_points(Changes(*(array[: number + 1] for array in found)), active, trial)
    return found


def _resized(changes: Changes, residuals: Residuals, clock: Clock) -> np.ndarray:
    """Fit the changes' sizes together, and return their total."""
    changes.size[:] = sizes_in(residuals, changes.shapes(clock), clock)
    return changes.total(clock)


def sizes_in(residuals: Residuals, shapes: np.ndarray, clock: Clock) -> np.ndarray:
    """(changes, points) least-squares sizes of (epochs, changes, points or 1) shapes, beside level, trend
    and gain."""
    observed = np.isfinite(residuals.values)
    gain = residuals.for_filter(clock, np.nanstd(residuals.values, 0) + 1e-30).gain
    columns = [1.0, clock.time[:, None], gain, *shapes.transpose(1, 0, 2)]
    design = np.stack([(column * observed).T for column in columns], axis=1)
    gram = design @ design.transpose(0, 2, 1) + 1e-8 * np.eye(len(columns))
    return np.linalg.solve(gram, design @ np.nan_to_num(residuals.values).T[..., None])[:, 3:, 0].T


def _rough_score(time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The z score of each point's clearest step, cheaply: it only has to rule out most healthy points."""
    observed = ~np.isnan(values)
    values = np.where(observed, values, 0)
    weight = (observed[:, :1] if observed.all() else observed) * 1.0
    count = np.maximum(weight.sum(0), 1)
    time = (time[:, None] - time @ weight / count) * weight
    spread = (time**2).sum(0) + 1e-30
    left = values - weight * (values.sum(0) / count) - time * ((time * values).sum(0) / spread)
    before = weight.cumsum(0)
    information = np.maximum(before * (1 - before / count) - time.cumsum(0) ** 2 / spread, 0.5)
    # Differences over one and two epochs give the noise and its memory, whatever the steps.
    one, two = (((left[lag:] - left[:-lag]) ** 2).sum(0) / count + 1e-30 for lag in (1, 2))
    rho = (two / one - 1).clip(0, 0.6)
    return np.sqrt((left.cumsum(0) ** 2 / information).max(0) * 2 * (1 - rho) ** 2 / (one * (1 + rho)))


def _place_last(changes: Changes, residuals: Residuals, state: Arrays, clock: Clock) -> None:
    """Set the last of (changes, points) to the likeliest one, given the others."""
    epoch = np.arange(len(clock.time))[:, None]

    def locate(block: tuple[Residuals, Arrays, np.ndarray]) -> Changes:
        own, noise, earlier = block
        filtered = own.for_filter(clock, noise["sigma"])
        restart = (epoch[:, None] == earlier).any(1)
        # One or two epochs at either end are more likely spikes.
        allowed = (epoch >= 2) & (epoch < len(epoch) - 2) & ~restart
        return _likeliest(filtered, noise, clock, restart, allowed)

    width = filter_width(*residuals.values.shape)
    for whole, last in zip(
        changes, map_blocks(locate, (residuals, state, changes.onset[:-1]), width), strict=True
    ):
        whole[-1] = last


def _likeliest(
    epochs: Epoch, state: Arrays, clock: Clock, restart: np.ndarray, allowed: np.ndarray
) -> Changes:
    epochs = Epoch(*np.broadcast_arrays(*epochs))
    both = likeliest_change(noise_of(state), epochs, restart, allowed, clock.trend_variance)
    onset, size, score = map(np.asarray, both)
    # A young drift looks like a step, and a step is the plainer claim.
    age = (np.isfinite(epochs.residual) & (np.arange(len(restart))[:, None] > onset[1])).sum(0)
    drift = (score[1] ** 2 > score[0] ** 2 + 2) & (age >= YOUNGEST_DRIFT)
    onset, size, score = (np.where(drift, pair[1], pair[0]) for pair in (onset, size, score))
    return Changes(onset, drift, size * state["sigma"], score)
