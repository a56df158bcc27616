"""Turn the changes in a fit into events: one row for each thing that happened."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxnorm.detection.detector import Found, Period
from jaxnorm.noise.changes import Shape
from jaxnorm.settings import CONFIRMING_READINGS, LEVEL_READINGS, SPIKE


class Event(NamedTuple):
    """One alarm. Times are numbers of epochs."""

    point: int
    detected: int
    onset: int
    kind: str  # step, drift, acceleration or excursion
    size: float  # per year for a drift, and per year squared for an acceleration
    error: float
    p_value: float
    counts: bool  # whether the point has changed by it


def events(found: Found, period: Period, time: np.ndarray) -> list[Event]:
    """List every point's events in order of time."""
    listed: list[Event] = []
    tested_from = period.tested
    for point in np.flatnonzero((found.changes.shape >= 0).any(0)):
        tested = tested_from[point]
        own = [
            Event(
                point,
                detected,
                onset,
                Shape(shape).name.lower(),
                size,
                error,
                p_value,
                onset >= tested or shape != Shape.STEP,
            )
            for shape, onset, size, error, detected, p_value in zip(
                *(
                    array[:, point]
                    for array in (*found.changes, found.size, found.error, found.detected, found.p_value)
                ),
                strict=True,
            )
            if shape != Shape.NONE
        ]
        listed += _without_repeats(
            _joined(sorted(own, key=lambda event: event.onset), tested, time), tested, time
        )
    return listed


def _without_repeats(own: Iterator[Event], tested: int, time: np.ndarray) -> list[Event]:
    """Take excursions that recur within a year, with nothing else between them, as one event."""
    kept: list[Event] = []
    previous = 0
    for event in own:
        again = (
            bool(kept)
            and event.kind == kept[-1].kind == "excursion"
            and (previous < tested) == (event.onset < tested)
        )
        if again and time[event.onset] - time[previous] < 1:
            largest, p_value = (
                max(kept[-1], event, key=lambda e: abs(e.size)),
                min(kept[-1].p_value, event.p_value),
            )
            kept[-1] = kept[-1]._replace(size=largest.size, error=largest.error, p_value=p_value)
        else:
            kept.append(event)
        previous = event.onset
    return kept


def _joined(own: list[Event], tested: int, time: np.ndarray) -> Iterator[Event]:
    """Join neighbouring changes that begin together, or of which the second ends the first."""
    while own:
        first, *own = own
        if not own or (first.onset < tested) != (own[0].onset < tested):
            yield first
            continue
        second = own[0]
        both = {
            "detected": min(first.detected, second.detected),
            "p_value": min(first.p_value, second.p_value),
        }
        left = abs(first.size + second.size)
        undone = first.kind == second.kind and left < min(
            max(SPIKE * np.hypot(first.error, second.error), abs(first.size) / SPIKE), abs(first.size)
        )
        if undone and first.kind == "step":
            yield first._replace(kind="excursion", **both)
            own = own[1:]
        elif undone and first.kind == "drift":  # a step that took its time
            years = time[second.onset] - time[first.onset]
            own[0] = first._replace(
                kind="step",
                size=first.size * years,
                error=first.error * years,
                counts=first.onset >= tested,
                **both,
            )
        elif second.onset - first.onset <= LEVEL_READINGS and first.kind == second.kind and left > abs(first.size):
            own[0] = first._replace(size=first.size + second.size, error=max(first.error, second.error), **both)
        elif "step" not in (first.kind, second.kind) and first.size * second.size > 0:
            # A rate that grows again is one acceleration, which is sized by its first rise.
            years = max(time[second.onset] - time[first.onset], 1e-9) if first.kind == "drift" else 1
            sized = first if first.kind == "acceleration" else second
            per_year = years if sized.kind == "drift" else 1
            own[0] = first._replace(kind="acceleration", size=sized.size / per_year, error=sized.error / per_year, **both)
        elif second.onset - first.onset < CONFIRMING_READINGS:
            clearer = max(first, second, key=lambda event: abs(event.size) / event.error)
            own[0] = clearer._replace(counts=first.counts or second.counts, **both)
        else:
            yield first
