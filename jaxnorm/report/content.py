"""What an analysis hands to the figures and the report, bounded however many points there are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from jaxnorm.assets.tables import Assets
from jaxnorm.io.layout import Layout
from jaxnorm.io.quantities import TEMPERATURE, Quantity


@dataclass(frozen=True, eq=False)
class Detail:
    """One point's whole record, or that of the movement which the points share.

    Attributes:
        name: The point; None for shared movement.
        series: A row per epoch. A point has `measured`, `environmental` (all that was removed, with the
            constant), `normalized`, `residuals`, `expected` with the `low` and `high` of its 95% band,
            `chart` (the detector's statistic over its limit, so that 1 raises an alarm; NaN where not
            monitored) and, with drivers, `temperature` and `thermal` (the measurement less its trend,
            changes, lag and other effects: what to plot against temperature).
            Shared movement has `normalized` (the median point's) and `chart`.
        response: Indexed by temperature, the steady `response` with its 95% `low` and `high`, on the scale
            of `thermal`; None without drivers.
        alarms: Its rows of the alarms table.
        unit: Its own, where the points have several.
    """

    name: Any
    series: pd.DataFrame
    response: pd.DataFrame | None
    alarms: pd.DataFrame
    unit: str | None = None


class Revisions(NamedTuple):
    """The ids of earlier alarms that a run sees differently."""

    withdrawn: list[int]  # later readings no longer support them
    renamed: list[int]  # they are now of another kind


@dataclass(frozen=True, eq=False)
class Findings:
    """The outcome of `analyze` or `monitor`.

    Attributes:
        layout: The input's name, unit and coordinate columns.
        epochs: The whole record.
        drivers: Their names, temperature first.
        quantities: What each of them measures.
        method: The normalizer's name.
        baseline_until: The last epoch of the baseline; None if the whole record was searched.
        new_since: The first epoch whose readings `monitor` added or altered; None after `analyze`.
        previous: The last epoch of the run before this one; None after `analyze`.
        false_alarm_rate: Per point and year.
        expected_false_alarms: How many alarms to expect if nothing has changed.
        counts: Over all points: `points`, `missing` values, `latest_far_off`, and how many points have each
            `status`, `verdict`, `reason`, `state` and `not_checked_for`, under keys such as `status:ok`.
        sample: Rows of the points table, with the input's attributes: all of them, or a random sample.
        alarmed: The same for points with an alarm, or for those with the strongest evidence.
        doubtful: The same for the first few points whose latest reading is far off, or that were not checked.
        alarms: All of them, strongest evidence first.
        revisions: What became of earlier ones.
        events: Those that the model keeps.
        warnings: Sentences on drivers that failed, and on how the run carried on.
        notes: Sentences on what the run understood and left out.
        details: Gives a `Detail` for each of some points. One call for many is much faster than many calls.
        shared: The `Detail` of shared movement, where there are enough points to have any.
        assets: Structures and places, where there are any structures, coordinates or a wavelength.
    """

    layout: Layout
    epochs: pd.DatetimeIndex
    drivers: tuple[str, ...]
    quantities: tuple[Quantity, ...]
    method: str
    baseline_until: pd.Timestamp | None
    new_since: pd.Timestamp | None
    previous: pd.Timestamp | None
    false_alarm_rate: float
    expected_false_alarms: float
    counts: dict[str, int]
    sample: pd.DataFrame
    alarmed: pd.DataFrame
    doubtful: pd.DataFrame
    alarms: pd.DataFrame
    revisions: Revisions
    events: pd.DataFrame
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    details: Callable[[Sequence[Any]], list[Detail]]
    shared: Detail | None
    assets: Assets | None = None

    @property
    def thermal(self) -> bool:
        """Whether the first driver is a temperature."""
        return bool(self.quantities) and self.quantities[0].kind == TEMPERATURE
