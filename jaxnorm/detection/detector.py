"""The detector: search the fitted epochs in hindsight, test the later ones in turn, and describe both."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from jaxnorm.core.blocks import put_points, take_points
from jaxnorm.detection.limits import Limits, hazard
from jaxnorm.detection.search import Explanation, Readings, first_change, search
from jaxnorm.detection.sequential import watch
from jaxnorm.detection.statistic import detectable_shift
from jaxnorm.noise.changes import Changes
from jaxnorm.noise.spikes import spikes_in
from jaxnorm.settings import BASELINE_SHARE, CONFIRMING_READINGS, FAR, PROMISE_READINGS, REFERENCE_RATE


class Period(NamedTuple):
    """How each point's record is divided."""

    fitted: np.ndarray  # the number of epochs that it is fitted to
    searched: np.ndarray  # whether those are under test too, rather than taken as healthy


class Found(NamedTuple):
    """Changes, as (changes, points) arrays."""

    changes: Changes
    size: np.ndarray
    error: np.ndarray
    detected: np.ndarray  # the epoch of the first signal
    p_value: np.ndarray
    strength: np.ndarray  # the evidence over its limit

    @classmethod
    def none(cls, points: int) -> "Found":
        """Return no changes at all."""
        return cls(
            Changes.none(points), *(np.zeros((0, points), kind) for kind in (float, float, int, float, float))
        )


class Detection(NamedTuple):
    """What a detector says of some points."""

    fit: Explanation  # of the fitted epochs
    found: Found  # over the whole record
    chart: np.ndarray  # (epochs, points) the statistic over its limit, after the fitted epochs
    detectable_step: np.ndarray
    unconfirmed: np.ndarray  # whether the last reading is far off


class Detector(Protocol):
    """Finds changes in readings."""

    def __call__(self, readings: Readings, period: Period, extra: np.ndarray | None = None) -> Detection:
        """Judge each point. `extra` maps its coefficients to variance that the model lacks at some epochs."""


@dataclass(frozen=True)
class BayesFactorDetector:
    """Raises an alarm where the Bayes factor of a change, summed over its onsets, passes a limit."""

    limits: Limits
    rate: float
    tests: int = 1  # how many series share the rate

    def in_hindsight(self, readings: Readings, period: Period) -> tuple[Explanation, np.ndarray]:
        """Fit the epochs that are to be fitted, with the changes in them. Returns the limit too."""
        fitted = readings.until(period.fitted)
        count, years = _extent(fitted)
        # A baseline is vouched for, so its whole length gets only a part of one year's false alarms.
        alarms = np.where(period.searched, hazard(self.rate) * years, hazard(REFERENCE_RATE) * BASELINE_SHARE)
        limit = self.limits.at(alarms / count / self.tests)
        return search(fitted, fitted.fit(), limit, np.zeros(len(count), int)), limit

    def __call__(self, readings: Readings, period: Period, extra=None) -> Detection:
        """Judge each point. `extra` maps its coefficients to variance that the model lacks at some epochs."""
        time, fitted = readings.regressors.time, readings.until(period.fitted)
        fit, limit = self.in_hindsight(readings, period)
        (count, years), posterior = _extent(fitted), fit.posterior
        found = self._described(fitted, fit, limit, count)

        missing = np.zeros(readings.values.shape) if extra is None else extra(posterior.mean, readings.group)
        unseen = np.zeros(len(count))
        if (years < 1).any():
            steady = fitted.values - fit.total(time) - np.outer(time, posterior.mean[1])
            unseen = (1 - years).clip(0) * np.nanvar(steady - spikes_in(steady), axis=0)
        doubts = self.limits.doubts(posterior, missing, unseen)
        watched = watch(readings, self.limits.reverted(posterior), period.fitted, doubts)
        # The rate is per year, so the limit follows how often readings have come, at first as in the fit.
        later = np.cumsum(np.isfinite(watched.statistic), axis=0)
        elapsed = (time[:, None] - time[period.fitted - 1]).clip(0) + PROMISE_READINGS * years / count
        limits = self.limits.at(hazard(self.rate) * elapsed / (later + PROMISE_READINGS) / self.tests)
        chart = watched.statistic / limits

        if len(alarmed := np.flatnonzero((chart > 1).any(0))):
            signal, first = (chart[:, alarmed] > 1).argmax(0), period.fitted[alarmed]
            whole, before, limit = readings.take(alarmed), take_points(fit, alarmed), limits[-1, alarmed]
            after = search(whole, whole.fit(before.changes, before.evidence), limit, first, signal)
            if len(after.evidence):
                # The change that raised the alarm is dated by the chart, and is at least as strong.
                place, point = first_change(after.changes, first, signal), np.arange(len(alarmed))
                peak = np.fmax.reduce(
                    np.where(
                        _up_to_next(after.changes, signal, len(time)), watched.statistic[:, alarmed], np.nan
                    ),
                    0,
                )
                after.evidence[place, point] = np.maximum(after.evidence[place, point], peak)
                early = after.changes.onset < first
                described = self._described(
                    whole, after, limit, np.where(early, count[alarmed], later[-1, alarmed])
                )
                described.detected[:] = np.where(
                    early, np.minimum(described.detected, first - 1), np.maximum(described.detected, signal)
                )
                described.detected[place, point] = signal
                found = _with_places(found, len(after.evidence))
                put_points(found, alarmed, described)

        # The last fitted reading is compared with a median that is about two readings old.
        apart = (CONFIRMING_READINGS - 1) * years / count / readings.bank.memories[:, None]
        usual = 2 * (posterior.noise[0] - (posterior.noise[1:] * np.expm1(-apart)).sum(0))
        latest = np.where(later[-1] > 0, watched.latest, posterior.latest / np.sqrt(usual))
        step = detectable_shift(limits[-1], doubts.freedom, watched.memory) * np.sqrt(
            PROMISE_READINGS / watched.information
        )
        return Detection(fit, found, chart, step, latest**2 > FAR**2 * self.limits.margin)

    def _described(self, readings: Readings, fit: Explanation, limit: np.ndarray, count: np.ndarray) -> Found:
        detected = np.zeros(fit.evidence.shape, int)
        if len(some := np.flatnonzero((fit.changes.shape >= 0).any(0))):
            own = take_points(fit, some)
            detected[:, some] = (
                readings.take(some)
                .onsets(own.posterior, own.changes, limit=limit[some])
                .clear_by[: len(detected)]
            )
        changes = Changes(*map(np.copy, fit.changes))
        return Found(
            changes,
            *map(np.copy, fit.sizes),
            detected,
            self.limits.p_values(fit.evidence, count * self.tests),
            fit.evidence / limit,
        )


def _extent(readings: Readings) -> tuple[np.ndarray, np.ndarray]:
    """Count each point's readings, and the years that they span."""
    seen, time = np.isfinite(readings.values), readings.regressors.time
    return seen.sum(0), time[::-1][seen[::-1].argmax(0)] - time[seen.argmax(0)]


def _up_to_next(changes: Changes, signal: np.ndarray, epochs: int) -> np.ndarray:
    """Mark the epochs before each point's first change that begins after its signal."""
    following = np.where((changes.shape >= 0) & (changes.onset > signal), changes.onset, epochs)
    return np.arange(epochs)[:, None] < following.min(0)


def _with_places(found: Found, places: int) -> Found:
    spare = ((0, places - len(found.size)), (0, 0))
    changes = Changes(
        np.pad(found.changes.shape, spare, constant_values=-1), np.pad(found.changes.onset, spare)
    )
    return Found(changes, *(np.pad(array, spare) for array in found[1:]))
