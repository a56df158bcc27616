"""Turn `method=` into a normalizer, and let users' own run beside the built-in ones."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.errors import InputError

METHODS = {name.lower(): name for name in ("Auto", "Linear", "GPR", "SVR", "PCA", "DAE", "Bayesian")}


def as_normalizer(method: Any) -> Any:
    """A built-in normalizer by its name, or any object that satisfies the protocol."""
    if isinstance(method, str) and (name := method.strip().lower()) in METHODS:
        return getattr(import_module(f"jaxnorm.normalizers.{name}"), METHODS[name])()
    if isinstance(method, type) or not hasattr(method, "fit") or hasattr(method, "labels"):
        raise InputError(
            f"Unknown method {method!r}. Choose {', '.join(METHODS)}, or pass an unfitted Normalizer."
        )
    return method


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
