"""Lasting changes as terms of the regression."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from jaxnorm.core.arrays import Array


class Shape(IntEnum):
    """A change adds size x (t - onset)ᵏ / k! from its onset on, where k is this number."""

    NONE = -1
    STEP = 0
    DRIFT = 1
    ACCELERATION = 2


class Changes(NamedTuple):
    """Some points' changes, as (changes, points) arrays in which unused places have `Shape.NONE`."""

    shape: Array
    onset: Array  # the number of an epoch

    @classmethod
    def none(cls, points: int, places: int = 0) -> Self:
        """Make room for `places` changes at each point."""
        return cls(np.full((places, points), int(Shape.NONE)), np.zeros((places, points), int))

    def terms(self, time: Array, at: Array) -> Array:
        """Return the (times, changes, points) values at the times `at` of changes of unit size."""
        age, where = at[:, None, None] - time[self.onset], at.__array_namespace__().where
        value = where(self.shape == 0, 1.0, where(self.shape == 1, age, age**2 / 2))
        return value * ((age >= 0) & (self.shape >= 0))

    def at_readings(self, seen: np.ndarray) -> "Changes":
        """Move each onset to the point's next reading, and drop the changes that its readings cannot size."""
        if not len(self.shape):
            return self
        before = np.take_along_axis(seen.cumsum(0) - seen, self.onset, 0)
        onset = np.take_along_axis(
            np.argsort(~seen, axis=0, kind="stable"), before.clip(max=len(seen) - 1), 0
        )
        sized = (before > 0) | (self.shape == Shape.ACCELERATION)
        sized &= seen.sum(0) - before > (self.shape > Shape.STEP)
        same = (self.shape[:, None] == self.shape) & (onset[:, None] == onset)
        repeated = (same & np.tri(len(onset), k=-1, dtype=bool)[..., None]).any(1)
        return Changes(np.where(sized & ~repeated, self.shape, Shape.NONE), onset)

    def where(self, kept: np.ndarray) -> "Changes":
        """Leave out the changes that are not marked."""
        return Changes(np.where(kept, self.shape, Shape.NONE), self.onset)

    def beside(self, others: "Changes") -> "Changes":
        """Return these changes, and then the others."""
        return Changes(np.vstack([self.shape, others.shape]), np.vstack([self.onset, others.onset]))

    def after(self, places: int) -> "Changes":
        """Return the changes beyond the first few places."""
        return Changes(self.shape[places:], self.onset[places:])

    def repeated(self, points: int) -> "Changes":
        """Give the changes of one series to many points."""
        return Changes(*(np.repeat(array, points, axis=1) for array in self))

    def total(self, time: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the (epochs, points) sum of changes of these sizes."""
        total, some = np.zeros((len(time), sizes.shape[1])), np.flatnonzero((self.shape >= 0).any(0))
        total[:, some] = (
            Changes(*(array[:, some] for array in self)).terms(time, time) * sizes[:, some]
        ).sum(1)
        return total

    def polynomials(self, time: Array) -> Array:
        """Return (3, changes, points) coefficients of 1, t and t²/2 that continue changes of unit size."""
        onset, (step, drift, bend) = time[self.onset], (self.shape == k for k in range(3))
        rows = [step - drift * onset + bend * onset**2 / 2, drift - bend * onset, bend * 1.0]
        return onset.__array_namespace__().stack(rows)
