"""Turn the changes in a fit into events: one row for each thing that happened."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxnorm.detection.detector import Found, Period
from jaxnorm.noise.changes import Shape
from jaxnorm.settings import CONFIRMING_READINGS, FAR, LEVEL_READINGS, SPIKE


class Event(NamedTuple):
    """One alarm. Times are numbers of epochs."""

    point: int
    detected: int
    onset: int
    kind: str  # step, drift, acceleration or excursion
    size: float  # per year for a drift, and per year squared for an acceleration
    error: float
    p_value: float
    tested: bool  # whether it began at an epoch under test, rather than inside a baseline
    changes: tuple[tuple[int, int], ...]  # the shape and the onset of each change that it is made of

    @property
    def counts(self) -> bool:
        """Whether the point has changed by it. Of what began inside a baseline, only what goes on does."""
        return self.tested or self.kind in ("drift", "acceleration")

    def joined(self, other: "Event", kind: str, size: float, error: float) -> "Event":
        """Return one event in place of this and a later one."""
        detected, p_value = min(self.detected, other.detected), min(self.p_value, other.p_value)
        return Event(
            self.point,
            detected,
            self.onset,
            kind,
            size,
            error,
            p_value,
            self.tested,
            self.changes + other.changes,
        )


def events(found: Found, period: Period, time: np.ndarray) -> list[Event]:
    """List every point's events in order of time."""
    listed: list[Event] = []
    (shape, onset), tested = found.changes, period.tested
    for point in np.flatnonzero((shape != Shape.NONE).any(0)).tolist():
        own = []
        for place in np.argsort(onset[:, point], kind="stable"):
            if shape[at := (place, point)] != Shape.NONE:
                kind = Shape(shape[at]).name.lower()
                size, error = found.size[at], found.error[at]
                described = found.p_value[at], onset[at] >= tested[point], ((shape[at], onset[at]),)
                own.append(Event(point, found.detected[at], onset[at], kind, size, error, *described))
        # A jump that took several readings has to be whole before it can be seen to undo another.
        own = _joined(_joined(own, _continued), partial(_as_one, time))
        listed += _without_repeats(own, time)
    return listed


def _joined(own: list[Event], join: Callable[[Event, Event], Event | None]) -> list[Event]:
    kept = own[:1]
    for event in own[1:]:
        both = join(kept[-1], event) if kept[-1].tested == event.tested else None
        kept = [*kept, event] if both is None else [*kept[:-1], both]
    return kept


def _continued(first: Event, second: Event) -> Event | None:
    """Join two changes of one kind and direction that come within a few readings."""
    if (
        first.kind == second.kind
        and second.onset - first.onset <= LEVEL_READINGS
        and first.size * second.size > 0
    ):
        return first.joined(second, first.kind, first.size + second.size, max(first.error, second.error))
    return None


def _as_one(time: np.ndarray, first: Event, second: Event) -> Event | None:
    """Join two changes if the second ends the first, hastens it, or begins with it."""
    years, apart = time[second.onset] - time[first.onset], second.onset - first.onset
    kinds, left, size = (first.kind, second.kind), abs(first.size + second.size), abs(first.size)
    # What is left of a change that came back is small beside it, or too little to raise an alarm of its own.
    undone = left < min(max(FAR * np.hypot(first.error, second.error), size / SPIKE), size)
    if undone and kinds == ("step", "step"):
        return first.joined(second, "excursion", first.size, first.error)
    if undone and kinds == ("drift", "drift"):  # a step that took its time
        return first.joined(second, "step", first.size * years, first.error * years)
    if set(kinds) <= {"drift", "acceleration"} and first.size * second.size > 0:
        # A rate that grows again is one acceleration, which is sized by its first rise.
        sized = first if first.kind == "acceleration" else second
        per = years if sized.kind == "drift" else 1
        return first.joined(second, "acceleration", sized.size / per, sized.error / per)
    if apart < CONFIRMING_READINGS:
        clearer = max(first, second, key=lambda event: abs(event.size) / event.error)
        return first.joined(second, clearer.kind, clearer.size, clearer.error)
    return None


def _without_repeats(own: list[Event], time: np.ndarray) -> list[Event]:
    """Take excursions that recur within a year, with nothing else between them, as one event."""
    kept = own[:1]
    for previous, event in pairwise(own):
        alike = previous.kind == event.kind == "excursion" and previous.tested == event.tested
        if alike and time[event.onset] - time[previous.onset] < 1:
            largest = max(kept[-1], event, key=lambda one: abs(one.size))
            kept[-1] = kept[-1].joined(event, "excursion", largest.size, largest.error)
        else:
            kept.append(event)
    return kept
