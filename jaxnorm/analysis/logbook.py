"""What is known to have happened: the user's events, and the alarms that a new baseline has taken in."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm import io
from jaxnorm.analysis.alarms import changes_in
from jaxnorm.detection.events import Event
from jaxnorm.errors import InputError
from jaxnorm.noise.changes import Changes, Shape

EVERY_POINT = ""
_KEY = ["point", "date", "event"]


class Corrected(NamedTuple):
    """Some points' values with the logbook applied."""

    values: np.ndarray  # with gaps in excluded periods, and less the offsets
    offsets: Any  # (epochs, points) what was subtracted, or 0. One of unknown size is only roughly right.
    known: Changes  # whose sizes the fit has to find
    is_offset: np.ndarray  # marks those of them that are no movement
    excluded: np.ndarray  # the number of each point's last excluded reading, or -1


def _no_events() -> pd.DataFrame:
    return io.read_events(pd.DataFrame({"date": [], "event": []}))


@dataclass(frozen=True, eq=False)
class Logbook:
    """Points are named by text here, and `EVERY_POINT` stands for all.

    Attributes:
        events: As `io.read_events` gives them.
        carried: Rows of the history of alarms, or None.
    """

    events: pd.DataFrame = field(default_factory=_no_events)
    carried: pd.DataFrame | None = None

    def with_events(self, events: pd.DataFrame | None) -> "Logbook":
        """Add events. One replaces another of its point, date and kind, and `withdraw` removes any kind."""
        if events is None:
            return self
        both = pd.concat([self.events, events]).drop_duplicates(_KEY, keep="last")
        withdrawn = pd.MultiIndex.from_frame(events.loc[events["event"] == "withdraw", _KEY[:2]])
        kept = both[~pd.MultiIndex.from_frame(both[_KEY[:2]]).isin(withdrawn)]
        return Logbook(kept.sort_values(["date", "point", "event"], ignore_index=True), self.carried)

    def with_new_reference(self, epoch: pd.Timestamp) -> "Logbook":
        """Add an offset of unknown size at every point."""
        event = {"date": [epoch], "event": "offset", "note": "A new release"}
        return self.with_events(io.read_events(pd.DataFrame(event)))

    def missing_from(self, *others: "Logbook") -> pd.DataFrame:
        """Return the events that none of the others has."""
        theirs = pd.MultiIndex.from_frame(pd.concat([other.events for other in others])[_KEY])
        return self.events[~pd.MultiIndex.from_frame(self.events[_KEY]).isin(theirs)]

    def acknowledgements(self, earlier: "Logbook", last: pd.Timestamp) -> pd.DataFrame:
        """Return those that an `earlier` run up to the epoch `last` lacked, or whose period it did not reach.

        The others have done their work, and must not silence an alarm that is raised later but dated back.
        """
        due = self.events.index.isin(self.missing_from(earlier).index) | (
            self.events["until"].dt.floor("D") > last
        )
        return self.events[due & (self.events["event"] == "acknowledge")]

    def check_points(self, hashes: np.ndarray) -> None:
        """Refuse an event at a point that the record lacks, given the hashes of all that it has."""
        named = pd.Index(self.events["point"].unique()).drop(EVERY_POINT, errors="ignore")
        if len(unknown := named[~np.isin(io.hash_ids(named), hashes)]):
            raise InputError(
                f"The events name points that the record does not have: {io.listed(unknown)}. Spell them as "
                "the displacement does, or leave 'point' empty for all."
            )

    def before(self, moment: pd.Timestamp) -> list[str]:
        """List what bears on the readings up to a moment, so that two logbooks can be compared."""
        return sorted(map(repr, self._entries[self._entries["date"] <= moment].itertuples(index=False)))

    def applied(self, epochs: pd.DatetimeIndex, ids: pd.Index, values: np.ndarray) -> Corrected:
        """Correct (epochs, points) values. The same readings always give the same corrections."""
        points, excluded = len(ids), np.full(len(ids), -1)
        entries = self._of(ids, self._entries[self._entries["date"] <= epochs[-1]])
        if not len(entries):
            return Corrected(values, 0.0, Changes.none(points), np.zeros((0, points), bool), excluded)
        entries = entries.assign(
            start=epochs.searchsorted(entries["date"]), stop=epochs.searchsorted(entries["until"], "right")
        )
        kept, offsets, row = values.copy(), np.zeros(values.shape), np.arange(len(epochs))[:, None]
        for (start, stop), own in entries[entries["event"] == "exclude"].groupby(["start", "stop"]):
            kept[start:stop, own["number"]] = np.nan
        excluded = np.where(np.isnan(kept) & ~np.isnan(values), row, -1).max(0)
        given = entries[entries["size"].notna()]
        np.add.at(offsets, (given["start"], given["number"]), given["size"])
        known = entries[(entries["shape"] >= 0) & entries["size"].isna()]
        at = known.groupby("number").cumcount().to_numpy(), known["number"].to_numpy()
        changes = Changes.none(points, at[0].max(initial=-1) + 1)
        is_offset = np.zeros(changes.shape.shape, bool)
        changes.shape[at], changes.onset[at] = known["shape"], known["start"]
        is_offset[at] = known["event"] == "offset"
        # Taking out the jump between two readings keeps a huge offset from passing for a spike.
        seen, jumps = np.isfinite(kept), np.zeros(values.shape)
        moved = changes.where(is_offset).at_readings(seen)
        place, point = np.nonzero(moved.shape >= 0)
        levels = pd.DataFrame(np.where(seen, kept, np.nan) - offsets.cumsum(0)).ffill().to_numpy()
        onset = moved.onset[place, point]
        jumps[onset, point] = levels[onset, point] - levels[onset - 1, point]
        offsets = (offsets + jumps).cumsum(0)
        return Corrected(kept - offsets, offsets, changes, is_offset, excluded)

    def carried_at(self, epochs: pd.DatetimeIndex, ids: pd.Index, unit: str | None = None) -> list[Event]:
        """Return the carried alarms of these points, as they were last described.

        A `unit` tells apart the shared alarms of unlike instruments.
        """
        if self.carried is None:
            return []
        rows = self.carried.assign(number=ids.astype(str).get_indexer(self.carried["point"]))
        if unit is not None and "unit" in rows:
            rows = rows[rows["unit"] == unit]
        return [
            Event(
                row.number,
                epochs.searchsorted(row.detected),
                epochs.searchsorted(row.onset),
                row.kind,
                row.size,
                row.size / row.z_score,
                row.p_value,
                False,
                tuple((shape, epochs.searchsorted(onset)) for shape, onset in changes_in(row.changes)),
            )
            for row in rows[rows["number"] >= 0].itertuples()
        ]

    @cached_property
    def _entries(self) -> pd.DataFrame:
        """The offsets, the exclusions, and the changes that the carried alarms are made of."""
        events = self.events.loc[
            self.events["event"] != "acknowledge", ["point", "date", "until", "event", "size"]
        ]
        events = events.assign(shape=np.where(events["event"] == "offset", Shape.STEP, Shape.NONE))
        rows = [
            (row.point, onset, onset, "carried", np.nan, shape)
            for row in (() if self.carried is None else self.carried.itertuples())
            for shape, onset in changes_in(row.changes)
        ]
        return pd.concat([events, pd.DataFrame(rows, columns=events.columns)]) if rows else events

    @staticmethod
    def _of(ids: pd.Index, entries: pd.DataFrame) -> pd.DataFrame:
        """Give each of these points its own copy of its entries, with its `number`."""
        if not len(entries):
            return entries
        entries, every = entries.reset_index(drop=True), (entries["point"] == EVERY_POINT).to_numpy()
        named = entries.assign(number=ids.astype(str).get_indexer(entries["point"]))
        common = entries[every].merge(pd.DataFrame({"number": np.arange(len(ids))}), "cross")
        return pd.concat([named[named["number"] >= 0], common]).sort_values(
            "event", ascending=False, kind="stable"
        )
