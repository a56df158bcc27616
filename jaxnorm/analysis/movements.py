"""Test each structure's series: as a whole, against its surroundings, and between its own parts."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.analysis.bearings import with_thermal_changes
from jaxnorm.analysis.members import Members
from jaxnorm.analysis.pooled import PooledTest
from jaxnorm.assets.decks import Decks
from jaxnorm.assets.groups import Groups, Pooled
from jaxnorm.assets.settings import PARTS_SHARE, POINTS_SHARE, THERMAL_SHARE
from jaxnorm.detection.limits import hazard
from jaxnorm.settings import GROSS


class Movements(NamedTuple):
    """The series of all structures, and what their tests say. Times are epochs' numbers."""

    table: pd.DataFrame  # a row for each series, with its structure's number and its `measure`
    series: np.ndarray  # (epochs, series) with their trends, and without thermal movement and slips
    segments: pd.DataFrame


def judge_movements(members: Members, groups: Groups, decks: Decks) -> Movements:
    """Pool and test the structures' points. The first rows of the table are the structures as a whole."""
    pool, rate, judge = members.pool, members.rate, members.judge
    whole, rings = pool(groups), members.neighbours.around(groups)
    ringed = np.flatnonzero((rings.counts() > 0) & np.isfinite(whole.estimates[1]))
    own, around = (Pooled(*(array[:, ringed] for array in pooled)) for pooled in (whole, pool(rings)))

    def judged(pooled: Pooled, share: float) -> tuple[PooledTest, pd.DataFrame]:
        test = PooledTest.learn(judge.baseline, judge.around, pooled.series)
        return test, test(pooled.series, rate, 1 / share).join(test.estimates(pooled))

    def with_thermal(test: PooledTest, pooled: Pooled, table: pd.DataFrame, share: float) -> pd.DataFrame:
        return with_thermal_changes(test, pooled.series, table, rate, 1 / share)

    lines = max(decks.movements["structure"].nunique(), 1)
    thermal_share = THERMAL_SHARE / 2
    share = (
        1
        - POINTS_SHARE
        - THERMAL_SHARE * judge.around.timeline.thermal
        - PARTS_SHARE * bool(len(decks.movements))
    )
    test, relative = judged(own.less(around), share)
    ghost = test.only_around(relative, own.series, around.series, rate)
    relative = with_thermal(test, own.less(around), relative, thermal_share)
    relative.loc[ghost, ["state", "kind"]] = "unconfirmed", "surroundings"

    test, absolute = judged(whole, share)
    absolute = with_thermal(test, whole, absolute, thermal_share)
    # Whole districts wander together. Where the surroundings can tell, only gross evidence of that is sure.
    readings = len(judge.around.time) / share
    gross = absolute["p_value"] < readings * (hazard(rate) * absolute["years"] / readings) ** GROSS
    compared = absolute.index.isin(ringed[relative["not_checked_for"] == ""])
    absolute.loc[compared & ~gross & (absolute["state"] == "changed"), "state"] = "unconfirmed"

    parts = pool(decks.members)
    within = Pooled(*((decks.contrasts @ array.T).T for array in parts))
    each = max(len(decks.movements), 1) / lines
    test, inner = judged(within, PARTS_SHARE / each)
    inner = with_thermal(test, within, inner, thermal_share / each)

    tables = [
        absolute.assign(structure=absolute.index, measure="whole", main=~compared),
        relative.assign(structure=ringed, measure="relative", main=compared[ringed]),
        inner.join(decks.movements).assign(main=False),
    ]
    time = judge.around.time - judge.around.time[judge.around.rows].mean()
    series = [
        (p.series + np.outer(time, p.estimates[1])).astype(np.float32)
        for p in (whole, own.less(around), within)
    ]
    # A segment's estimates are as uncertain as all the noise that it has, so they are fitted by themselves.
    estimates = PooledTest.learn(judge.baseline, judge.around, parts.series[:, :0]).estimates(parts)
    table = pd.concat([table for table in tables if len(table)], ignore_index=True)
    return Movements(
        table.reindex(columns=tables[2].columns), np.hstack(series), decks.segments.join(estimates)
    )
