"""What a normalizer is, for ours and for users' own."""

from typing import Any, Protocol, runtime_checkable

import pandas as pd


@runtime_checkable
class FittedNormalizer(Protocol):
    """An immutable model of the environmental part of some points' movement."""

    def predict(self, displacement: Any = None, environment: Any = None) -> Any:
        """Return the environmental part, with the constant, labelled like `displacement`."""

    def normalize(self, displacement: Any, environment: Any = None) -> Any:
        """Return `displacement` minus `predict`. Trends and changes stay."""

    def summary(self) -> pd.DataFrame:
        """Return a row per point: hyperparameters, scores and status."""


@runtime_checkable
class Normalizer(Protocol):
    """Settings, which `fit` turns into a model."""

    def fit(self, displacement: Any, environment: Any = None) -> FittedNormalizer:
        """Learn from healthy epochs."""
