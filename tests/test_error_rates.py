"""The stated error rates hold on simulated structures. Bounds are binomial quantiles around stated rates."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import jaxnorm as jn

YEAR = pd.Timedelta(days=365.25)
POINTS = 600
# A high rate gives enough alarms to tell too few from too many.
RATE = 0.1
# The chance that a count passes one of its bounds by luck.
LUCK = 0.001
# The interval, and the epochs of the baseline and of the record.
SAMPLINGS = {"12D": (100, 131), "2D": (240, 420)}
NOISES = {
    "white": {},
    "slow": {"slow_noise": 1.5},
    "flicker": {"flicker_noise": 1.5},
    "patchy flicker": {"flicker_noise": 1.5, "irregular": 0.3, "winter_gaps": True},
}
CASES = [("12D", "white"), ("12D", "slow"), ("12D", "flicker"), ("2D", "white"), ("2D", "slow")]


def simulated(interval, noise):
    return jn.simulate.structure(POINTS, SAMPLINGS[interval][1], interval=interval, **NOISES[noise])


def analyzed(scene, interval):
    until = scene.displacement.index[SAMPLINGS[interval][0] - 1]
    return jn.analyze(scene.displacement, scene.environment, baseline_until=until, false_alarm_rate=RATE)


@cache
def healthy(interval, noise):
    scene = simulated(interval, noise)
    return scene, analyzed(scene, interval)


def fewest(count, chance):
    return binom.ppf(LUCK, count, chance)


def most(count, chance):
    return binom.isf(LUCK, count, chance)


@pytest.mark.parametrize(("interval", "noise"), CASES)
def test_healthy_points_alarm_within_a_factor_of_the_stated_rate(interval, noise):
    scene, result = healthy(interval, noise)
    monitored = scene.displacement.index[SAMPLINGS[interval][0] - 1 :]
    chance = 1 - (1 - RATE) ** ((monitored[-1] - monitored[0]) / YEAR)
    alarmed = result.alarms.loc[result.alarms["detected"] > monitored[0], "point"].nunique()
    assert fewest(POINTS, chance / 3) <= alarmed <= most(POINTS, 1.5 * chance)


@pytest.mark.parametrize("name", ["thermal_coefficient", "velocity"])
@pytest.mark.parametrize(("interval", "noise"), [*CASES, ("12D", "patchy flicker")])
def test_intervals_hold_the_truth_about_95_times_in_100(interval, noise, name):
    scene, result = healthy(interval, noise)
    held = scene.truth[name].between(result.points[f"{name}_low"], result.points[f"{name}_high"]).sum()
    # A record says little about noise that is as slow as the record is long.
    least = 0.95 if noise == "white" else 0.85
    assert fewest(POINTS, least) <= held <= most(POINTS, 0.98)


@pytest.mark.parametrize(
    ("interval", "noise"),
    [("12D", "white"), ("12D", "slow"), ("2D", "white"), ("2D", "slow")],
)
def test_at_most_a_tenth_of_the_points_with_q_below_a_tenth_are_healthy(interval, noise):
    scene = simulated(interval, noise)
    moved = scene.truth.index[: POINTS // 10]
    for points, size in zip(np.split(moved.to_numpy(), 2), (10, -10), strict=True):
        scene = scene.with_step(size, SAMPLINGS[interval][0] + 10, points)
    alarms = analyzed(scene, interval).alarms.query("scope == 'point' and q_value <= 0.1")
    real = alarms["point"].drop_duplicates().isin(moved)
    assert real.sum() >= fewest(len(moved), 0.9)
    assert (~real).sum() <= most(len(real), 0.1)
