"""A simulated bridge with a step hidden in its thermal movement, as files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.simulate import structure

PIERS = 8
DAMAGED = "Pier 5"
STEP = -6.0  # mm
BASELINE_UNTIL = "2022-12-31"
ONSET = "2023-05-13"


def write_inputs(folder: str | Path) -> dict[str, Any]:
    """Write displacements (a row per pier) and temperatures (a row per day) into an existing folder.

    Returns:
        The paths `displacement` and `environment`, the date `baseline_until`, and the true `story`.
    """
    scene = structure(
        PIERS, 137, start="2020-01-05", thermal_coefficient=(0.6, 1.2), lag_days=2, noise=1.0, seed=0
    )
    names = pd.Index([f"Pier {number}" for number in range(1, PIERS + 1)], name="point")
    measured = scene.with_step(STEP, ONSET, scene.displacement.columns[names == DAMAGED]).displacement
    series = (measured - measured.iloc[0]).round(1).T.set_axis(names)
    series.columns = measured.index.strftime("%Y-%m-%d (mm)")
    along = np.arange(PIERS)
    places = pd.DataFrame({"longitude": 8 + 0.0008 * along, "latitude": 50 + 0.00005 * along}, names)
    paths = {
        "displacement": Path(folder) / "simulated-bridge.csv",
        "environment": Path(folder) / "simulated-weather.csv",
    }
    places.round(5).join(series).to_csv(paths["displacement"])
    scene.environment.round(1).rename_axis("date").to_csv(paths["environment"])
    swing = np.ptp(scene.thermal.to_numpy()[:, names.get_loc(DAMAGED)])
    story = (
        f"A simulated bridge with {PIERS} piers, measured every 12 days. The truth: {DAMAGED} settles by "
        f"{-STEP:g} mm on {ONSET}, hidden in {swing:.0f} mm of thermal movement."
    )
    return paths | {"baseline_until": BASELINE_UNTIL, "story": story}
