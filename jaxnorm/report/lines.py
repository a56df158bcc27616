"""Prepare a series for drawing: thin a long one, and break it at its gaps."""

import numpy as np
import pandas as pd

COLUMNS = 700  # about one for each pixel of a panel


def drawable(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a line that keeps every peak of a long record, with NaN at its long gaps."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    if len(x) > 2 * COLUMNS:
        columns = pd.Series(y).groupby(_columns(x))
        kept = np.union1d(columns.idxmin(), columns.idxmax())
        x, y = x[kept], y[kept]
    breaks = gaps(x)
    return np.insert(x, breaks, x[breaks]), np.insert(y, breaks, np.nan)


def envelope(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
    """Return the (corners, 2) outline of each unbroken piece of a band."""
    rows = np.column_stack([x, low, high])
    rows = rows[np.isfinite(rows).all(1)]
    if len(rows) > 2 * COLUMNS:
        columns = pd.DataFrame(rows).groupby(_columns(rows[:, 0]))
        rows = columns.agg({0: "mean", 1: "min", 2: "max"}).to_numpy()
    return [np.vstack([own[:, :2], own[::-1, ::2]]) for own in np.split(rows, gaps(rows[:, 0])) if len(own)]


def gaps(x: np.ndarray) -> np.ndarray:
    """Return the positions of the values that follow a long gap."""
    if len(x) <= 2:
        return np.zeros(0, int)
    return 1 + np.flatnonzero(np.diff(x) > max(5 * np.median(np.diff(x)), np.ptp(x) / 50))


def _columns(x: np.ndarray) -> np.ndarray:
    return ((x - x[0]) / np.ptp(x) * COLUMNS).astype(int)
