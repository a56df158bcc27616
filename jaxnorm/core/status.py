"""Why a point has no result."""

from enum import IntEnum

import numpy as np
import pandas as pd


class Status(IntEnum):
    """Saved models hold these numbers: add to the end, and never renumber."""

    OK = 0
    EMPTY = 1
    INFINITE = 2
    TOO_SHORT = 3
    CONSTANT = 4
    NOT_CONVERGED = 5
    DIVERGENCES = 6
    DRIVER_CONSTANT = 7


def status_names(codes: np.ndarray) -> pd.Categorical:
    """Return the causes as text: `ok`, `empty`, `too_short` and so on."""
    return pd.Categorical.from_codes(codes.astype(int), [status.name.lower() for status in Status])
