"""Radar's own faults: jumps of whole phase cycles, and points that lose coherence."""

import numpy as np

from jaxnorm.assets.settings import COHERENCE_READINGS, SLIP_TOLERANCE
from jaxnorm.core.arrays import Array
from jaxnorm.noise.changes import Changes, Shape
from jaxnorm.settings import FAR


def whole_cycles(size: Array, cycle: float) -> np.ndarray:
    """Mark the jumps that are about one or more cycles, where a cycle is half the wavelength."""
    cycles = np.abs(np.asarray(size, float)) / cycle
    return (cycles > 0.5) & (np.abs(cycles - np.rint(cycles)) < SLIP_TOLERANCE)


def slips_in(changes: Changes, size: np.ndarray, time: np.ndarray, cycle: float) -> np.ndarray:
    """Return the (epochs, points) sum of the steps that are whole cycles.

    The step that ends a slip is one too, even if other movement has left it a little short of a cycle.
    """
    steps, onset = np.where(changes.shape == Shape.STEP, size, 0), changes.onset
    slipped = whole_cycles(steps, cycle)
    undoes = (np.abs(steps[:, None] + steps) < 2 * SLIP_TOLERANCE * cycle) & (
        np.abs(steps[:, None]) > cycle / 2
    )
    slipped |= (undoes & slipped & (onset[:, None] != onset)).any(1)
    return changes.total(time, steps * slipped)


def lost_coherence(residuals: np.ndarray, cycle: float) -> np.ndarray:
    """Mark the points whose latest readings have clearly less than half of their earlier coherence.

    The coherence is the mean cosine of the phase from one epoch to the next, which steps hardly touch.
    """
    if len(residuals) <= 2 * COHERENCE_READINGS:
        return np.zeros(residuals.shape[1], bool)
    cosines = np.cos(np.diff(residuals.astype(np.float32), axis=0) * np.float32(2 * np.pi / cycle))
    earlier, later = np.split(cosines, [-COHERENCE_READINGS])
    (before, count), (after, latest) = _mean(earlier), _mean(later)
    error = np.sqrt(_mean((earlier - before) ** 2)[0] * (1 / count + 1 / latest))
    return (after < before / 2) & (before - after > FAR * error) & (2 * latest > COHERENCE_READINGS)


def _mean(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen = np.isfinite(values)
    count = np.maximum(seen.sum(0), 1)
    return np.sum(values, 0, where=seen) / count.astype(values.dtype), count
