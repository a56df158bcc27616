"""From judged points to structures and places: a digest of each part, and one reduction of them all."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely

from jaxnorm import io
from jaxnorm.analysis import members as gathering
from jaxnorm.analysis.judge import Examined, Judge, Judged, Points
from jaxnorm.analysis.members import Members, PartDigest, named_slips
from jaxnorm.analysis.movements import judge_movements
from jaxnorm.analysis.places import find_places
from jaxnorm.analysis.register import Register
from jaxnorm.analysis.siting import Siting
from jaxnorm.analysis.structures import judge_structures
from jaxnorm.assets.geometry import Plane, centres, outlines
from jaxnorm.assets.groups import Groups, Pool, SeriesFile
from jaxnorm.assets.tables import Assets
from jaxnorm.errors import InputError

PER_METRE = {"m": 1.0, "cm": 100.0, "mm": 1000.0}
# Radars that measure displacement have wavelengths from 4 mm on the ground to 70 cm in orbit.
WAVELENGTHS = (0.001, 1.0)


@dataclass(frozen=True, eq=False)
class Scope:
    """What is looked at beyond single points. A model keeps it."""

    register: Register | None = None
    cycle: float | None = None  # half the radar's wavelength, in the series' unit

    @classmethod
    def of(cls, source: io.Source, structures: Any, wavelength: float | None) -> Self:
        """Check the options of an analysis before any work is done."""
        layout, register = source.layout, None
        if structures is not None:
            register = Register.of(structures, layout, source.parts[0].read().attributes.columns)
        if wavelength is not None and not WAVELENGTHS[0] <= wavelength <= WAVELENGTHS[1]:
            raise InputError(f"The wavelength is in metres, such as 0.0555 for Sentinel-1, not {wavelength}.")
        if wavelength is not None and layout.unit not in PER_METRE:
            raise InputError(
                "A wavelength needs displacement in m, cm or mm. State its unit with --units, or with "
                "read_displacement(units=...)."
            )
        wavelength = wavelength or layout.wavelength
        known = wavelength is not None and layout.unit in PER_METRE
        return cls(register, wavelength / 2 * PER_METRE[layout.unit] if known else None)  # type: ignore[operator, index]

    def placed(self, layout: io.Layout) -> io.Layout:
        """Give points that state no reference system the one that was given with the structures."""
        return layout if self.register is None else replace(layout, crs=self.register.crs)

    def to_mapping(self) -> dict[str, Any]:
        """Return plain values for a model file."""
        return {"structures": self.register and self.register.to_mapping(), "cycle": self.cycle}

    @classmethod
    def from_mapping(cls, saved: dict[str, Any] | None) -> Self:
        """Undo `to_mapping`. An older model has None."""
        if saved is None:
            return cls()
        return cls(saved["structures"] and Register.from_mapping(saved["structures"]), saved["cycle"])

    def digest(
        self, layout: io.Layout, judge: Judge, points: Points, examined: Examined, judged: Judged
    ) -> PartDigest | None:
        """Reduce a part that has been judged, unless there is nothing to look at."""
        if layout.x is None and self.register is None and self.cycle is None:
            return None
        return gathering.digest(judge, points, examined, judged, layout, self.register, self.cycle)

    def with_slips(self, alarms: pd.DataFrame, until: pd.Timestamp | None) -> pd.DataFrame:
        """Name the slips among ranked alarms, and put them after real movement."""
        alarms = named_slips(alarms, self.cycle)
        inside = alarms["detected"] <= until if until is not None else np.zeros(len(alarms), bool)
        return alarms.iloc[np.lexsort((alarms["kind"] == "slip", inside))].reset_index(drop=True)


class Inventory:
    """Collects the parts' digests in their order. Series wait in a file, so that memory hardly grows."""

    def __init__(
        self, scope: Scope, layout: io.Layout, judge: Judge, rate: float, scratch: Path | None = None
    ) -> None:
        self.scope, self.layout, self.judge, self.rate = scope, layout, judge, rate
        self._parts: list[PartDigest] = []
        self._starts, self._file = [0], SeriesFile(len(judge.around.time), scratch)

    def add(self, digest: PartDigest | None) -> None:
        """Take the next part."""
        if digest is not None:
            if digest.series is not None:
                self._file.append(digest.series)
            alarms = digest.alarms.assign(number=digest.alarms["number"] + self._starts[-1])
            self._parts.append(digest._replace(series=None, alarms=alarms))
            self._starts.append(self._starts[-1] + len(digest.table))

    def members(self) -> Members:
        """Join the parts."""
        table = pd.concat([part.table for part in self._parts], ignore_index=True)
        alarms = [part.alarms for part in self._parts if len(part.alarms)] or [self._parts[0].alarms]
        timeline, estimates = self.judge.around.timeline, table[["thermal", "velocity"]].to_numpy(float).T
        first = 0 if timeline.searched else timeline.fitted
        pool = Pool(self._file, table["key"].to_numpy(), table["variance"].to_numpy(), estimates, first)
        plane = Plane.about(*table.reindex(columns=["x", "y"]).to_numpy(float).T, self.layout.crs)
        return Members(self.judge, table, pd.concat(alarms, ignore_index=True), pool, plane, self.rate)

    def assets(self) -> Assets | None:
        """Find the places and judge the structures, and then delete the series."""
        try:
            return self._assets(self.members()) if self._parts else None
        finally:
            self.close()

    def close(self) -> None:
        """Delete the points' series."""
        self._file.close()

    def siting(self, members: Members) -> Siting:
        """Say which points each structure has."""
        assert self.scope.register is not None
        return Siting.of(
            self.scope.register, members, [part.labels for part in self._parts], self.layout.source
        )

    def _assets(self, members: Members) -> Assets:
        table, register = members.table, self.scope.register
        membership = pd.DataFrame(index=table.index)
        structures = segments = movements = series = places = None
        if register is not None:
            siting = self.siting(members)
            found = judge_movements(members, siting.groups, siting.decks)
            structures = judge_structures(members, siting.groups, found.table, register).drop(
                columns="p_value"
            )
            structures = self.located(members.dated(structures), siting.shapes[structures.index], members)
            structures = structures.set_axis(siting.names[structures.index].rename("structure"))
            segments = self.located(found.segments, siting.segment_shapes(), members)
            movements = members.dated(found.table.drop(columns=["main", "years"]))
            segments, movements = (_named(own, siting.names) for own in (segments, movements))
            membership["structure"] = pd.Categorical.from_codes(
                _first(siting.groups, len(table)), siting.names
            )
            series = found.series
        if "x" in table and not self.layout.units:
            scores = np.concatenate([part.scores for part in self._parts])
            self._parts = [part._replace(scores=None) for part in self._parts]
            places, groups = find_places(members, scores)
            places = self.located(members.dated(places), outlines(groups, members.positions), members)
            place = _first(groups, len(table))
            membership["place"] = pd.arrays.IntegerArray(place + 1, place < 0)
        if "coherence_lost" in table:
            membership["coherence_lost"] = table["coherence_lost"]
        alarms = members.alarms.drop_duplicates("number")
        alarmed = table.loc[alarms["number"]].filter(["x", "y", "state"]).join(membership)
        alarmed = alarmed.rename(columns={"x": self.layout.x, "y": self.layout.y})
        alarmed.index = pd.Index(alarms["point"], dtype=object, tupleize_cols=False)
        radar = self.scope.cycle is not None or "los_up" in table or self.layout.incidence is not None
        starts = np.array(self._starts)
        return Assets(
            structures,
            segments,
            movements,
            series,
            places,
            membership,
            alarmed,
            starts,
            self.scope.cycle,
            radar,
        )

    def located(self, table: pd.DataFrame, shapes: np.ndarray, members: Members) -> pd.DataFrame:
        """Add shapes in the points' own coordinates, with their centres."""
        if self.layout.x is None:
            return table
        x, y = members.plane.coordinates(centres(shapes)).T
        located = {
            self.layout.x: x,
            str(self.layout.y): y,
            "geometry": shapely.transform(shapes, members.plane.coordinates),
        }
        return table.assign(**located)


def _first(groups: Groups, points: int) -> np.ndarray:
    """Return each point's first group, or -1."""
    numbers, (point, pair) = np.full(points, -1), np.unique(groups.point, return_index=True)
    numbers[point] = groups.group[pair]
    return numbers


def _named(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    first = [name for name in ("structure", "measure", "part", "start", "end") if name in table]
    return table.assign(structure=names[table["structure"].to_numpy(int)])[
        [*first, *table.columns.drop(first)]
    ]
