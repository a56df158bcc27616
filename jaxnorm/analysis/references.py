"""Refuse new epochs that are measured from another zero than the model's, rather than alarm everywhere."""

import numpy as np
import pandas as pd

from jaxnorm.analysis.logbook import EVERY_POINT
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.errors import InputError
from jaxnorm.settings import FEWEST_READINGS, SHARED_FROM_POINTS, SPIKE


def check_first_epoch(sample: pd.DataFrame, first: int, timeline: Timeline) -> None:
    """Refuse an instalment whose first new epoch is exactly zero at every point, as a reference date is."""
    events = timeline.logbook.events
    events = events[(events["point"] == EVERY_POINT) & (events["event"] != "acknowledge")]
    if (
        first == len(sample)
        or ((events["until"] > sample.index[first - 1]) & (events["date"] <= sample.index[first])).any()
    ):
        return
    before, now = sample.iloc[:first].ffill().iloc[-1], sample.iloc[first].dropna()
    if (before[now.index] != 0).sum() >= SHARED_FROM_POINTS and (now == 0).all():
        raise _refusal(sample.index[first], "Every point is exactly zero")


def check_steps(sample: pd.DataFrame, alarms: pd.DataFrame) -> None:
    """Refuse new steps at many points that are each the negative of the point's value on some one date.

    Damage has no reason to take every point back by just as much as it had moved.
    """
    steps = alarms[alarms["new"] & (alarms["kind"] == "step") & alarms["point"].isin(sample.columns)]
    for onset, own in steps.groupby("onset"):
        if len(own) < max(
            min(FEWEST_READINGS, 0.75 * sample.shape[1]), SHARED_FROM_POINTS, sample.shape[1] / 10
        ):
            continue
        sizes, errors = own["size"].to_numpy(), (own["size"] / own["z_score"]).to_numpy()
        earlier = sample.loc[sample.index < onset, own["point"]].to_numpy()
        # Half of normal errors are within 0.67 of their deviation. Gaps count as misses.
        missed = np.median(np.abs(np.nan_to_num(earlier + sizes, nan=np.inf)) / errors, axis=1).min()
        if missed < 1 and SPIKE * missed < np.median(np.abs(sizes - np.median(sizes)) / errors):
            raise _refusal(onset, "Many points step back by just as much as they had moved")


def _refusal(epoch: pd.Timestamp, sign: str) -> InputError:
    return InputError(
        f"{sign} on {epoch:%Y-%m-%d}, so the new epochs seem to have another reference than the model's. "
        "Give them with epochs that the model has, and --accept release. Or give that date as an offset "
        "event with no point and no size. If those readings are void, give an exclude event."
    )
