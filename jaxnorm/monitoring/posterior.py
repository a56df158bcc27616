"""How sure a change's onset and size are."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.core.blocks import float64, to_numpy
from jaxnorm.core.convergence import WORST_R_HAT, r_hat
from jaxnorm.core.record import Record, as_record
from jaxnorm.core.status import Status
from jaxnorm.errors import InputError
from jaxnorm.numerics.onset import sample_change

FEWEST_EPOCHS = 8
# The epochs that are used, and how many of them the onset may lie from `around`.
MOST_EPOCHS, REACH = 4096, 100


@dataclass(frozen=True)
class ChangePosterior:
    """The posterior of one change, given that there is one. Intervals are central 95% credible intervals."""

    kind: str
    onset: Any  # the most probable: a step's first changed epoch, or a drift's last unchanged one
    onset_low: Any
    onset_high: Any
    size: float  # the mean; for a drift per year, or per row where there are no dates
    size_se: float
    size_low: float
    size_high: float
    status: str  # `ok`, or `not_converged` where R-hat is above 1.05
    r_hat: float
    probability: pd.Series = field(repr=False)  # of each epoch being the onset


def change_posterior(
    residuals: Any, around: Any = None, kind: str = "step", seed: int = 0
) -> ChangePosterior:
    """The posterior of the onset and the size of one change in one point's series.

    The series is a + v t + change + AR(1) Student-t noise, so a steady trend, spikes and gaps do no harm.

    Args:
        residuals: A Series of residuals or normalized values, with one change in it.
        around: An epoch. The onset is then sought within 100 epochs of it, and the nearest 4,096 are used.
        kind: "step" or "drift".
        seed: The same seed gives the same result.

    Example:
        >>> change = change_posterior(result.residuals["P2"])
        >>> change.onset, change.size_low, change.size_high
    """
    if kind not in ("step", "drift"):
        raise InputError(f"Unknown kind of change {kind!r}: use step or drift.")
    record = as_record(residuals, "series")
    if record.values.shape[1] != 1:
        raise InputError(f"A change's posterior is for one series, not {record.values.shape[1]}.")
    epochs = getattr(residuals, "index", None)
    epochs = epochs if isinstance(epochs, pd.Index) else pd.RangeIndex(len(record.values))
    epochs = epochs if record.order is None else epochs[record.order]
    rows, allowed = _window(record, epochs, around)
    y, time = record.values[rows, 0], record.time(None if record.epochs is None else record.epochs[0])[rows]
    if not y.std() > 0:
        raise InputError("The series is constant, so it holds no change.")
    standardized, span = (y - y.mean()) / y.std(), time[-1] - time[0]
    arrays = standardized, (time - time[0]) / span, np.diff(rows, prepend=-np.inf), allowed
    spare = max(256, 1 << (len(y) - 1).bit_length()) - len(y)  # few compiled lengths
    roughness = np.quantile(np.abs(np.diff(standardized)), 0.6)
    with float64():
        draws = to_numpy(
            sample_change(*(np.pad(a, (0, spare)) for a in arrays), kind == "drift", roughness, seed)
        )
    probability = np.zeros(len(epochs))
    probability[rows] = draws.probability[: len(rows)]
    onsets = epochs[[probability.argmax(), *probability.cumsum().searchsorted([0.025, 0.975])]]
    sizes, worst = draws.size * y.std() / (span if kind == "drift" else 1), r_hat(draws[1:])
    summary = np.array([sizes.mean(), sizes.std(), *np.quantile(sizes, [0.025, 0.975])]).tolist()
    status = (Status.NOT_CONVERGED if worst > WORST_R_HAT else Status.OK).name.lower()
    fields: list[Any] = [
        kind,
        *onsets,
        *summary,
        status,
        worst,
        pd.Series(probability, epochs, name="probability"),
    ]
    return ChangePosterior(*fields)


def _window(record: Record, epochs: pd.Index, around: Any) -> tuple[np.ndarray, np.ndarray]:
    """The observed rows to use, and which of them may be the onset."""
    rows = np.flatnonzero(np.isfinite(record.values[:, 0]))
    if len(rows) < FEWEST_EPOCHS:
        raise InputError(f"A change's posterior needs {FEWEST_EPOCHS} observations, not {len(rows)}.")
    # A change before the third epoch could not be told from the level and the trend.
    allowed = np.arange(len(rows)) >= 2
    if around is None:
        if len(rows) > MOST_EPOCHS:
            raise InputError(f"The series has over {MOST_EPOCHS:,} epochs: say `around` which the change is.")
        return rows, allowed
    if record.epochs is not None:
        epochs, around = record.epochs, as_record(pd.Series(0.0, [around]), "onset").epochs
        if around is None:
            raise InputError("The series has dates, so `around` must be a date.")
        around = around[0]
    if not epochs[0] <= around <= epochs[-1]:
        raise InputError(f"{around} is outside the series, which runs from {epochs[0]} to {epochs[-1]}.")
    distance = np.abs(np.arange(len(rows)) - epochs[rows].searchsorted(around))
    near = np.sort(np.argsort(distance, kind="stable")[:MOST_EPOCHS])
    return rows[near], (allowed & (distance <= REACH))[near]
