"""From run to run an alarm keeps its id and the date when it was raised, while its estimate is revised."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnorm.analysis.alarms import PRIVATE, changes_in
from jaxnorm.analysis.logbook import EVERY_POINT
from jaxnorm.report.content import Revisions

_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True, eq=False)
class History:
    """What earlier runs have said.

    Attributes:
        until: The last epoch of the previous run; None before the first.
        alarms: All that were ever raised, with points named by text. Those that the latest run no longer
            finds are not `standing`. It is None if the earlier runs kept no list.
        seams: The first epochs of instalments at which most points jumped.
    """

    until: pd.Timestamp | None = None
    alarms: pd.DataFrame | None = None
    seams: tuple[pd.Timestamp, ...] = ()

    def continued(
        self, table: pd.DataFrame, last: pd.Timestamp, acknowledgements: pd.DataFrame
    ) -> tuple[pd.DataFrame, Revisions, "History"]:
        """Give a run's ranked alarms their ids. Also return what became of earlier ones, and the new history.

        Args:
            table: The alarms.
            last: The run's last epoch.
            acknowledgements: The events of that kind that are still to be applied.
        """
        now = table.assign(point=table["point"].map(str).where(table["scope"] != "shared", EVERY_POINT))
        now = now.astype({"point": object})
        before = self.alarms if self.alarms is not None else self._unlisted(now)
        row = _matched(now, before)
        new, earlier = row < 0, before.reindex(row).set_axis(now.index)
        now = now.assign(
            id=np.where(new, len(before) + new.cumsum(), row + 1),
            new=new,
            raised=pd.DatetimeIndex(earlier["raised"]).fillna(last),
            acknowledged=earlier["acknowledged"].eq(True) | _acknowledged(now, acknowledgements),
        )
        gone = before.drop(row[~new])
        every = pd.concat([now.drop(columns="new").assign(standing=True), gone.assign(standing=False)])
        revisions = Revisions(
            gone.loc[gone["standing"], "id"].tolist(),
            now.loc[~new & (earlier["kind"] != now["kind"]), "id"].tolist(),
        )
        public = now.assign(point=table["point"]).drop(columns=PRIVATE)
        return public, revisions, History(last, every.sort_values("id", ignore_index=True), self.seams)

    def inside(self, until: pd.Timestamp) -> pd.DataFrame | None:
        """Return the alarms for a baseline up to `until` to carry as known changes.

        A shared drift is left to be found again, since only the test can say which points still have it.
        """
        if self.alarms is None:
            return None
        alarms = self.alarms[self.alarms["standing"] & (self.alarms["detected"] <= until)]
        alarms = alarms[(alarms["scope"] != "shared") | ~alarms["kind"].isin(["drift", "acceleration"])]
        inside = [all(onset <= until for _, onset in changes_in(text)) for text in alarms["changes"]]
        return alarms[np.array(inside, bool)].reset_index(drop=True)

    def _unlisted(self, now: pd.DataFrame) -> pd.DataFrame:
        """Take what had been signalled by the previous run as raised by it."""
        old = now[:0] if self.until is None else now[now["detected"] <= self.until].reset_index(drop=True)
        return old.assign(id=old.index + 1, raised=old["detected"], acknowledged=False, standing=True)


def _matched(now: pd.DataFrame, before: pd.DataFrame) -> np.ndarray:
    """Return the row of `before` that each alarm revises, or -1.

    That is the nearest one at the same point whose time from onset to signal overlaps its own.
    """
    keys = ["point", *now.columns.intersection(["unit"]).intersection(before.columns)]
    mine, theirs = (
        table[keys]
        .fillna("")
        .astype(str)
        .assign(row=np.arange(len(table)), onset=table["onset"], detected=table["detected"])
        for table in (now, before)
    )
    pairs = mine.merge(theirs, on=keys)
    pairs = pairs[(pairs["onset_x"] <= pairs["detected_y"]) & (pairs["onset_y"] <= pairs["detected_x"])]
    apart = sum(
        (pairs[f"{name}_x"] - pairs[f"{name}_y"]).abs().to_numpy(float) for name in ("onset", "detected")
    )
    row, taken = np.full(len(now), -1), set()
    for own, other in pairs[["row_x", "row_y"]].to_numpy()[np.argsort(apart, kind="stable")].tolist():
        if row[own] < 0 and other not in taken:
            row[own] = other
            taken.add(other)
    return row


def _acknowledged(alarms: pd.DataFrame, events: pd.DataFrame) -> np.ndarray:
    """Mark the alarms that began or were signalled in an event's period, or were signalled by its one day."""
    marks = np.zeros(len(alarms), bool)
    for point, date, until in events[["point", "date", "until"]].itertuples(index=False):
        within = alarms["onset"].between(date, until) | alarms["detected"].between(date, until)
        within |= (until - date <= _DAY) & (alarms["detected"] <= until)
        marks |= (within & ((alarms["point"] == point) | (point == EVERY_POINT))).to_numpy()
    return marks
