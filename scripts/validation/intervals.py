"""How often the 95% intervals of `analyze` hold the simulated thermal coefficient and velocity."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from .common import BASELINE, SCENES, Line, analyzed, scaled, scenes

PATCHY: dict[str, Any] = {"irregular": 0.3, "winter_gaps": True}
MOSTLY_FLICKER: dict[str, Any] = {"noise": 0.5, "flicker_noise": 2.0}
CASES = SCENES | {
    "slow noise, irregular with winter gaps": SCENES["slow noise"] | PATCHY,
    "1/f noise, irregular with winter gaps": SCENES["1/f noise"] | PATCHY,
    "mostly 1/f noise": MOSTLY_FLICKER,
    "mostly 1/f noise, irregular with winter gaps": MOSTLY_FLICKER | PATCHY,
}


def run(scale: float) -> Iterator[Line]:
    for name, settings in CASES.items():
        covered = []
        for scene in scenes(scaled(15, scale), **settings):
            points, truth = analyzed(scene).points, scene.truth.copy()
            # The coefficient is the mean slope over the baseline, which frost steepens.
            frozen = (scene.thermal.iloc[:BASELINE] < 0).mean()
            truth["thermal_coefficient"] *= 1 + frozen * (settings.get("frost_factor", 1) - 1)
            covered.append(truth.apply(_held, points=points))
        thermal, velocity = pd.concat(covered).mean()
        target = "at least 85%" if {"slow_noise", "flicker_noise"} & set(settings) else "90–98%"
        yield f"{name}: coefficient; velocity", f"{thermal:.1%}; {velocity:.1%}", target


def _held(truth: pd.Series, points: pd.DataFrame) -> pd.Series:
    """A point without an interval counts as a miss."""
    return truth.between(points[f"{truth.name}_low"], points[f"{truth.name}_high"])
