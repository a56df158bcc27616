import numpy as np
import pandas as pd
import pytest
from scipy.signal import periodogram

import jaxnorm as jn
from jaxnorm.simulate import structure

SCENE = structure(4, 60, missing=0.1, shared_effects=1, settlement=2)
EPOCHS = SCENE.displacement.index
DAY = pd.Timedelta(days=1)


def assert_parts_add_up(scene):
    total = scene.thermal + scene.shared + scene.settlement + scene.change + scene.noise + scene.fault
    pd.testing.assert_frame_equal(total.where(scene.displacement.notna()), scene.displacement)


def test_a_seed_gives_the_scene_of_the_first_release():
    scene = structure(
        3, 40, lag_days=3, shared_effects=2, noise_correlation=0.4, noise_freedom=4, missing=0.1, seed=7
    )
    np.testing.assert_allclose(
        scene.displacement.sum(), [132.691732417, 195.6021063642, 166.3423924795], rtol=1e-10
    )


def test_further_noise_leaves_the_rest_of_the_scene_as_it_was():
    noisier = structure(4, 60, missing=0.1, shared_effects=1, settlement=2, slow_noise=2, flicker_noise=1)
    pd.testing.assert_frame_equal(noisier.displacement - noisier.noise, SCENE.displacement - SCENE.noise)
    assert_parts_add_up(noisier)


@pytest.mark.parametrize("sampling", [{"interval": "6D"}, {"irregular": 0.5, "winter_gaps": True}])
def test_slow_noise_is_correlated_in_elapsed_time(sampling):
    noise = structure(4000, 50, noise=0, slow_noise=2, slow_days=90, **sampling).noise
    days = np.asarray((noise.index - noise.index[0]) / DAY)
    np.testing.assert_allclose(np.cov(noise) / 4, np.exp(-np.abs(days[:, None] - days) / 90), atol=0.08)


def test_flicker_noise_has_a_spectrum_of_one_over_f():
    noise = structure(300, 512, noise=0, flicker_noise=2).noise
    frequency, power = periodogram(noise, window="hann", axis=0)
    slope = np.polyfit(np.log(frequency[3:-1]), np.log(power.mean(1)[3:-1]), 1)[0]
    assert slope == pytest.approx(-1, abs=0.03)


@pytest.mark.parametrize("sampling", [{}, {"irregular": 0.5, "winter_gaps": True}])
def test_flicker_noise_has_its_standard_deviation(sampling):
    noise = structure(2000, 60, noise=0, flicker_noise=2, **sampling).noise
    assert np.sqrt(noise.var(ddof=0).mean()) == pytest.approx(2, rel=0.02)


def test_irregular_epochs_skip_their_share_of_the_schedule():
    scene = structure(2, 1000, irregular=0.4)
    steps = np.diff(scene.displacement.index) / (12 * DAY)
    assert len(steps) == 999
    assert (steps % 1 == 0).all()
    assert steps.mean() == pytest.approx(1 / 0.6, rel=0.06)
    felt = scene.environment["temperature"][scene.thermal.index]
    np.testing.assert_allclose(scene.thermal, np.outer(felt, scene.truth["thermal_coefficient"]))


@pytest.mark.parametrize(("interval", "months"), [("12D", range(3, 12)), ("1h", [3])])
def test_winter_gaps_hold_no_epochs(interval, months):
    epochs = structure(1, 80, interval=interval, start="2018-12-01", winter_gaps=True).displacement.index
    assert len(epochs) == 80
    assert set(epochs.month) == set(months)


def test_an_acceleration_starts_from_rest():
    scene = SCENE.with_acceleration(6, 20, "P2")
    curvature = np.diff(scene.change["P2"][20:], 2) / (12 / 365.25) ** 2
    np.testing.assert_allclose(curvature, 6)
    assert not scene.change[:21].any(axis=None)
    assert not scene.change.drop(columns="P2").any(axis=None)
    assert_parts_add_up(scene)


def test_an_excursion_comes_back():
    scene = SCENE.with_excursion(-5, 20, EPOCHS[25], ["P1", "P3"])
    assert scene.change["P3"].tolist() == [0] * 20 + [-5] * 5 + [0] * 35
    assert_parts_add_up(scene)


def test_a_slip_is_whole_half_wavelengths_and_no_movement():
    scene = SCENE.with_slip(-2, 30, "P1").with_slip(1, 40, "P2", wavelength=31)
    np.testing.assert_allclose(scene.fault.iloc[[29, 30, 40], :2], [[0, 0], [-55.466, 0], [-55.466, 15.5]])
    assert not scene.change.any(axis=None)
    assert_parts_add_up(scene)


def test_a_sensor_dies_or_sticks():
    scene = SCENE.with_step(9, 45).with_failed_sensor("dead", 40, "P1").with_failed_sensor("stuck", 40, "P2")
    readings, healthy = scene.displacement, SCENE.displacement
    pd.testing.assert_frame_equal(readings[:40], healthy[:40])
    assert readings["P1"][40:].isna().all()
    assert set(readings["P2"][40:].dropna()) == {healthy["P2"][:40].dropna().iloc[-1]}
    assert readings["P2"].isna().equals(healthy["P2"].isna())
    assert not scene.fault[["P3", "P4"]].any(axis=None)
    assert_parts_add_up(scene)
    assert SCENE.with_failed_sensor("stuck", 0).displacement.nunique().tolist() == [1] * 4


@pytest.mark.parametrize(("failure", "size"), [("dead", None), ("stuck", None), ("offset", 8)])
def test_a_driver_fails_and_the_structure_does_not_notice(failure, size):
    scene = SCENE.with_failed_driver(failure, 40, size=size)
    read, true = scene.environment["temperature"], SCENE.environment["temperature"]
    later = true.index >= EPOCHS[40]
    expected = {"dead": np.nan, "stuck": true[~later].iloc[-1], "offset": true[later] + 8}[failure]
    np.testing.assert_array_equal(read[later], expected)
    pd.testing.assert_series_equal(read[~later], true[~later])
    pd.testing.assert_frame_equal(scene.displacement, SCENE.displacement)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (lambda: structure(irregular=1), "share"),
        (lambda: structure(slow_noise=1, slow_days=0), "positive"),
        (lambda: structure(2, 10, interval="365D", winter_gaps=True), "winter"),
        (lambda: SCENE.with_excursion(5, 20, 20), "end after"),
        (lambda: SCENE.with_slip(0.5, 20), "whole number"),
        (lambda: SCENE.with_failed_sensor("offset", 20), "dead or stuck"),
        (lambda: SCENE.with_failed_driver("noisy", 20), "dead, stuck or offset"),
        (lambda: SCENE.with_failed_driver("offset", 20), "needs a size"),
        (lambda: SCENE.with_failed_driver("dead", 20, "wind"), "no driver"),
    ],
)
def test_bad_requests_are_refused(request_, message):
    with pytest.raises(jn.InputError, match=message):
        request_()
