"""The terms that a response is made of: each driver at each lag, bends in them, and the cycles of time."""

from typing import NamedTuple, Self

import numpy as np

from jaxnorm.core.arrays import Array, Design
from jaxnorm.noise.bank import usual_interval
from jaxnorm.settings import BEND_WIDTH, CYCLE_SEEN

BEND_QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.9)
HARMONICS = 6  # of each cycle; saved models number their sources by it
CYCLES = (1.0, 365.25)  # in a year: the season and the day
# These stand for the driver of a term that follows a cycle, or a lag's starting value.
SEASON, START = -1, -2


def sources(design: Design, anchored: Array = 1.0) -> Array:
    """Return the (epochs, sources) series that terms are functions of.

    They are each driver at each lag, then the cycles' harmonics, then the fading of each lag's unknown
    starting value. An `anchored` lag starts from the driver's mean, and otherwise from its first reading.
    """
    xp, epochs = design.drivers.__array_namespace__(), len(design.time)
    lagged = design.lagged * (1 - anchored * design.unseen[:, None])
    felt = xp.concatenate([design.drivers[..., None], lagged], axis=2).reshape(epochs, -1)
    turns = design.time[:, None] * np.outer(CYCLES, np.arange(1, HARMONICS + 1)).ravel() % 1
    waves = xp.sin(2 * np.pi * turns[..., None] + np.array([0, np.pi / 2])).reshape(epochs, -1)
    return xp.concatenate([felt, waves, design.unseen], axis=1)


class Terms(NamedTuple):
    """Each term is `straight` d + `bent` √(d² + w²), where d is a source less a knot."""

    source: Array
    knot: Array
    straight: Array
    bent: Array

    @classmethod
    def offered(cls, design: Design, dated: bool) -> Self:
        """List every term that the fitted epochs can tell from a trend."""
        (drivers, lags), series = _counts(design), sources(design)
        rows = [(source, 0.0, 1.0, 0.0) for source in range(drivers * lags)]
        for driver in range(drivers):
            # Neighbouring lags differ too little to need bends of their own.
            for source in range(driver * lags, (driver + 1) * lags, 2):
                knots = np.quantile(series[:, source], BEND_QUANTILES)
                rows += [
                    (source, k, 0.5 if q > 0.5 else -0.5, 0.5)
                    for q, k in zip(BEND_QUANTILES, knots, strict=True)
                ]
        for number, cycle in enumerate(CYCLES if dated else ()):
            resolved = min(HARMONICS, int(1 / (cycle * usual_interval(design.time)) / 3))
            first = drivers * lags + 2 * HARMONICS * number
            # Only a cycle that repeats can be told from slow noise. Without drivers, one is enough.
            seen = np.ptp(design.time) * cycle / CYCLE_SEEN
            harmonics = resolved if seen >= 2 else min(resolved, int(seen >= 1 and not drivers))
            # Monthly means differ from the season mostly by their steps, which no structure follows.
            harmonics *= not (number == 0 and _monthly(design))
            rows += [(first + wave, 0.0, 1.0, 0.0) for wave in range(2 * harmonics)]
        fading = np.flatnonzero(design.unseen[0] > 0.01)
        rows += [(series.shape[1] - (lags - 1) + lag, 0.0, 1.0, 0.0) for lag in fading]
        source, *rest = np.array(rows).reshape(-1, 4).T
        return cls(source.astype(int), *rest)

    def __call__(self, series: Array) -> Array:
        """Return the (epochs, terms) values, given the `sources`."""
        distance = series[:, self.source] - self.knot
        return self.straight * distance + self.bent * (distance**2 + BEND_WIDTH**2) ** 0.5

    def slopes(self, series: np.ndarray) -> np.ndarray:
        """Return each term's (epochs, terms) derivative by its source."""
        distance = series[:, self.source] - self.knot
        return self.straight + self.bent * distance / np.hypot(distance, BEND_WIDTH)

    def roles(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of each term's driver, or `SEASON` or `START`, and of its lag, or 0."""
        drivers, lags = _counts(design)
        beyond = self.source - drivers * lags
        fading = beyond - 2 * len(CYCLES) * HARMONICS
        driver = np.select([beyond < 0, fading < 0], [self.source // lags, SEASON], START)
        return driver, np.select([beyond < 0, fading < 0], [self.source % lags, 0], 1 + fading)

    def take(self, which: Array) -> "Terms":
        """Return some of the terms."""
        return Terms(*(column[which] for column in self))


def _monthly(design: Design) -> bool:
    """Tell whether there are drivers, and they change only once a month while readings come more often."""
    changes = np.diff(design.drivers, axis=0).any(1)
    return 0 < changes.sum() <= 12 * np.ptp(design.time) + 1 and not changes.all()


def _counts(design: Design) -> tuple[int, int]:
    return design.drivers.shape[1], 1 + design.lagged.shape[2]
