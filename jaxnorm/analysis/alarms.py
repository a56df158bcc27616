"""The table of alarms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.detection.events import Event


def alarm_table(
    epochs: pd.DatetimeIndex, scope: str, names: Sequence[Any], events: list[Event]
) -> pd.DataFrame:
    """Give each event a row. `q_value` holds its p-value until all points have been judged."""
    point, detected, onset = (np.array([event[k] for event in events], int) for k in range(3))
    return pd.DataFrame(
        {
            "scope": np.full(len(events), scope),
            "point": pd.Series([names[number] for number in point], dtype=object),
            "detected": epochs[detected],
            "onset": epochs[onset],
            "kind": np.array([event.kind for event in events], str),
            "size": np.array([event.size for event in events], float),
            "q_value": np.array([event.p_value for event in events], float),
            "z_score": np.array([event.size / event.error for event in events], float),
        }
    )


def with_q_values(alarms: pd.DataFrame, tests: int, until: pd.Timestamp | None) -> pd.DataFrame:
    """Give Benjamini and Hochberg's q-values among `tests` series, strongest evidence first.

    Those inside a baseline that lasts `until` then come last.
    """
    order = np.lexsort((alarms["detected"], -alarms["z_score"].abs(), alarms["q_value"]))
    alarms = alarms.iloc[order].reset_index(drop=True)
    rank = (~alarms["point"].duplicated()).cumsum().to_numpy()
    scaled = alarms["q_value"].to_numpy() * tests / rank
    alarms = alarms.assign(q_value=np.minimum.accumulate(scaled[::-1])[::-1].clip(0, 1))
    inside = (alarms["detected"] <= until).to_numpy() if until is not None else np.zeros(len(alarms), bool)
    return alarms.iloc[np.argsort(inside, kind="stable")].reset_index(drop=True)
