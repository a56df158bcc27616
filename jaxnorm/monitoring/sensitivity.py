"""The smallest step that the detector would find 9 times in 10 within 10 epochs."""

from statistics import NormalDist

import numpy as np

from jaxnorm.core.arrays import Arrays
from jaxnorm.monitoring.calibration import Calibration, Replay, theoretical_limit
from jaxnorm.monitoring.detector import Detector
from jaxnorm.monitoring.noise import MODELS
from jaxnorm.monitoring.residuals import Clock, Residuals
from jaxnorm.numerics.cusum import CLIP, SHIFTS

HORIZON = 10
NORMAL_90 = 1.2816
SIZES = np.geomspace(1, 100, 16)
# The filter knows about as much after this many epochs as after any more.
LONGEST = 400


def step_table(detector: Detector, rate: float, clock: Clock) -> np.ndarray:
    """The detectable step under each noise model, in units of the noise.

    Noiseless steps after the baseline go through the chart's own filter. The mean and the variance of the
    scores that they cause then give the chance that a CUSUM passes its limit.
    """
    before = min(clock.fitted, LONGEST)
    length = max(before + HORIZON, min(len(clock.step), LONGEST + HORIZON))
    epoch = np.arange(length)
    span = before * clock.interval_days / 365.25
    steady = Clock(np.ones(length), epoch / before - 0.5, before, span)
    model, size = (grid.ravel() for grid in np.meshgrid(range(len(MODELS.white)), SIZES, indexing="ij"))
    season = np.sin(2 * np.pi * epoch / clock.per_year)[:, None] + 0 * size
    steps = Residuals((epoch >= before)[:, None] * size, season, *np.zeros((2, 1, len(size))))
    state = {"model": model, "sigma": np.ones(len(size))}
    shift = (
        Calibration()
        .without_alarms(Replay(steps, state, steady, 0, length), state["sigma"])[0]
        .surprise[before:][:HORIZON]
    )
    noise = np.array([NormalDist().inv_cdf((rank + 0.5) / 40) for rank in range(40)])[:, None, None]
    scores = ((np.nan_to_num(shift) / detector.later.width) + noise).clip(-CLIP, CLIP)
    mean, variance = scores.mean(0).cumsum(0), scores.var(0).cumsum(0)
    limits = theoretical_limit(rate, clock.per_year) * detector.margins(rate, clock)
    needed = (limits / SHIFTS)[:, None] + np.outer(SHIFTS / 2, np.arange(1, HORIZON + 1))
    # A CUSUM may also pass its limit sooner, or start ahead, which is worth about half an epoch's noise.
    margin = ((mean + 0.5 - needed[..., None]) / np.sqrt(variance + 0.1)).max((0, 1)).reshape(-1, len(SIZES))
    return np.exp([np.interp(NORMAL_90, np.maximum.accumulate(row), np.log(SIZES)) for row in margin])


def detectable_step(table: np.ndarray, state: Arrays, sigma: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """In each point's own units. `observed` is its share of epochs with a value."""
    return table[state["model"]] * sigma / np.sqrt(observed)
