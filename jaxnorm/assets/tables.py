"""What an analysis says of structures and places."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnorm.settings import FAR


@dataclass(frozen=True, eq=False)
class Assets:
    """The tables of structures and places. Each that could not be made is None.

    Attributes:
        membership: For every point in turn, those of `structure`, `place` and `coherence_lost` that apply.
        alarmed: The coordinates, state and membership of the points that have an alarm, by name.
        starts: The number of each part's first point, and then the number of points.
        cycle: Half the radar's wavelength in the series' unit, where it is known.
        line_of_sight: Whether the values are known to be along a radar's line of sight.
        structures: A row for each, most urgent first.
        segments: The parts of the structures that are lines.
        movements: The tests of each structure: as a whole, against its surroundings, and within itself.
        series: The (epochs, movements) series of those, without thermal movement and slips.
        places: Groups of neighbours that move, most urgent first.
        place_series: The (epochs, places) series of the first of those, like `series`.
    """

    membership: pd.DataFrame
    alarmed: pd.DataFrame
    starts: np.ndarray
    cycle: float | None
    line_of_sight: bool
    structures: pd.DataFrame | None = None
    segments: pd.DataFrame | None = None
    movements: pd.DataFrame | None = None
    series: np.ndarray | None = None
    places: pd.DataFrame | None = None
    place_series: np.ndarray | None = None

    def of_part(self, number: int) -> pd.DataFrame:
        """Return the membership of one part's points."""
        return self.membership.iloc[self.starts[number] : self.starts[number + 1]]

    def located(self, alarms: pd.DataFrame) -> pd.DataFrame:
        """Return alarms with their points' coordinates, state and membership."""
        rows = self.alarmed.reindex(pd.Index(alarms["point"], dtype=object, tupleize_cols=False))
        return pd.concat([alarms, rows.set_axis(alarms.index)], axis=1)


def is_fast(structures: pd.DataFrame) -> pd.Series:
    """Mark the structures that clearly move steadily against their surroundings."""
    return structures["velocity_relative"].abs() > FAR * structures["velocity_relative_se"]
