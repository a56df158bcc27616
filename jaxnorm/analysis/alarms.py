"""The table of alarms."""

from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.analysis.timeline import Timeline
from jaxnorm.monitoring.changes import Changes


def alarm_table(
    timeline: Timeline, scope: str, names: Any, detected: np.ndarray, changes: Changes, p_values: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "scope": np.full(len(detected), scope),
            "point": pd.Series(list(names), dtype=object),
            "detected": timeline.epochs[detected],
            "onset": timeline.epochs[changes.onset],
            "kind": np.where(changes.drift, "drift", "step"),
            "size": changes.size / np.where(changes.drift, timeline.clock.span, 1),
            "q_value": p_values,  # until all points have been screened
            "z_score": changes.score,
        }
    )


def with_q_values(alarms: pd.DataFrame, tests: int) -> pd.DataFrame:
    """Benjamini and Hochberg's q-values among `tests` charts, strongest evidence first."""
    order = np.lexsort((alarms["detected"], -alarms["z_score"].abs(), alarms["q_value"]))
    alarms = alarms.iloc[order].reset_index(drop=True)
    rank = (~alarms["point"].duplicated()).cumsum().to_numpy()
    scaled = alarms["q_value"].to_numpy() * tests / rank
    return alarms.assign(q_value=np.minimum.accumulate(scaled[::-1])[::-1].clip(0, 1))
