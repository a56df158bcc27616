"""The simulated scenes of the studies, and the ways in which they count alarms."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import jaxnorm as jn
from jaxnorm.analysis.result import Result
from jaxnorm.simulate import Scene

Line = tuple[str, str, str]

YEAR = pd.Timedelta(days=365.25)
# Epochs 12 days apart: the baseline, the year that is monitored, and where a change usually begins.
BASELINE, MONITORED, ONSET = 100, 31, 110
TIMELY = 10  # a change counts as found within this many epochs

BENT: dict[str, Any] = {"lag_days": 3, "frost_factor": 1.9, "settlement": 1.0}
SCENES: dict[str, dict[str, Any]] = {
    "plain": {},
    "lag, frost, settlement": BENT,
    "shared effects": {"shared_effects": 2},
    "all of these": BENT | {"shared_effects": 2},
    "shared, coloured heavy-tailed noise": {
        "shared_effects": 2,
        "noise_correlation": 0.4,
        "noise_freedom": 4,
    },
    "slow noise": {"slow_noise": 1.5},
    "1/f noise": {"flicker_noise": 1.5},
}


def scaled(count: int, scale: float) -> int:
    """At least one."""
    return max(1, math.ceil(count * scale))


def scenes(
    count: int, points: int = 40, epochs: int = BASELINE + MONITORED, **settings: Any
) -> Iterator[Scene]:
    """Healthy structures whose records start in different seasons, unless `start` is given."""
    for seed in range(count):
        start = pd.Timestamp("2018-01-03") + pd.Timedelta(days=47 * seed % 365)
        yield jn.simulate.structure(points, epochs, seed=seed, **{"start": start} | settings)


def analyzed(scene: Scene, baseline: int | None = BASELINE, **options: Any) -> Result:
    """Analyze with a baseline of so many epochs, or with none."""
    until = None if baseline is None else scene.displacement.index[baseline - 1]
    return jn.analyze(scene.displacement, scene.environment, baseline_until=until, **options)


def stepped(scene: Scene, sizes: Any, onset: int) -> tuple[Scene, pd.Index]:
    """Add steps of alternating sign to the first tenth of the points, too few to look shared."""
    points = scene.displacement.columns[: math.ceil(scene.displacement.shape[1] / 10)]
    for number, (point, size) in enumerate(zip(points, np.resize(sizes, len(points)), strict=True)):
        scene = scene.with_step((-1) ** number * size, onset, point)
    return scene, points


def found(result: Result, points: Any, onset: int) -> np.ndarray:
    """Mark those of `points` with an alarm of their own within TIMELY epochs of the onset."""
    epochs, alarms = result.findings.epochs[onset : onset + TIMELY], result.alarms
    return pd.Index(points).isin(alarms.loc[alarms["detected"].isin(epochs), "point"])


def changed(result: Result) -> pd.Series:
    """Mark the points whose state is `changed`."""
    return result.points["state"] == "changed"


def alarms_after(result: Result, date: Any) -> pd.DataFrame:
    """The alarms that were signalled after a date, which leaves out those inside the baseline."""
    return result.alarms[result.alarms["detected"] > pd.Timestamp(date)]


def share(marks: list[Any]) -> str:
    """Word the share of true values among some lists of them, with the counts."""
    flat = np.concatenate([np.ravel(part) for part in marks])
    return f"{flat.mean():.1%} ({int(flat.sum()):,} of {flat.size:,})" if flat.size else "none to count"
