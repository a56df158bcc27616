"""Let users' own normalizers run beside the built-in ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.errors import InputError


@dataclass(frozen=True, eq=False)
class Foreign:
    """A user's fitted model, which sees all points at once, and what it made of them."""

    name: str
    model: Any
    normalized: pd.DataFrame
    summary: pd.DataFrame

    @classmethod
    def of(cls, name: str, model: Any, displacement: pd.DataFrame, environment: Any) -> "Foreign":
        """Run the fitted `model` over the whole record."""
        values = np.asarray(model.normalize(displacement, environment), float)
        if values.shape != displacement.shape:
            raise InputError(f"{name}.normalize returned the shape {values.shape}, not {displacement.shape}.")
        normalized = pd.DataFrame(values, displacement.index, displacement.columns)
        return cls(name, model, normalized, pd.DataFrame(model.summary()).reindex(displacement.columns))
