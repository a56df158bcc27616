"""Linear and PCA against independent implementations, and alignment by its rules."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.decomposition import PCA

import jaxnorm as jn
from jaxnorm.core.alignment import align, as_environment
from jaxnorm.core.blocks import float64
from jaxnorm.core.record import as_record
from jaxnorm.noise.bank import Bank
from jaxnorm.noise.scales import Scales

SCENE = jn.simulate.structure(8, 60, settlement=2, shared_effects=1, seed=4)


def test_linear_matches_statsmodels_with_gaps_and_two_drivers():
    y = SCENE.displacement.mask(np.random.default_rng(0).random((60, 8)) < 0.1)
    x = SCENE.environment.loc[y.index].assign(level=np.cos(np.arange(60.0)))
    summary = jn.Linear().fit(y, x).summary()
    design = sm.add_constant(x.assign(years=(y.index - y.index[0]).days / 365.25))
    for point in y:
        expected = sm.OLS(y[point], design, missing="drop").fit().params[1:]
        found = summary.loc[point, ["thermal_coefficient", "coefficient_level", "velocity"]]
        np.testing.assert_allclose(found.astype(float), expected, rtol=1e-7)


@pytest.mark.parametrize("epochs", [29, 100])
def test_linear_intervals_cover_under_autocorrelation(epochs):
    scene = jn.simulate.structure(2000, epochs, noise_correlation=0.4, settlement=1)
    summary = jn.Linear().fit(scene.displacement, scene.environment).summary()
    for name, truth in scene.truth.items():
        assert 0.90 <= truth.between(summary[f"{name}_low"], summary[f"{name}_high"]).mean() <= 0.98


@pytest.mark.parametrize(
    "noise",
    [
        {"slow_noise": 1.5},
        {"slow_noise": 1.5, "missing": 0.2},
        {"flicker_noise": 1.5},
        {"flicker_noise": 1.5, "irregular": 0.3, "winter_gaps": True},
        {"flicker_noise": 1.5, "interval": "6h"},
    ],
)
def test_linear_velocity_intervals_cover_under_slow_noise(noise):
    scene = jn.simulate.structure(2000, 130, settlement=1, **noise)
    summary = jn.Linear().fit(scene.displacement, scene.environment).summary()
    assert scene.truth["velocity"].between(summary["velocity_low"], summary["velocity_high"]).mean() >= 0.85


def test_each_settings_error_and_expected_squares_match_dense_matrices():
    time = np.cumsum(np.random.default_rng(0).uniform(0.2, 3, 45))
    regressors, bank = np.column_stack([np.sin(time / 4), time]), Bank.of(time)
    components = [np.eye(45), *(np.exp(-abs(time[:, None] - time) / memory) for memory in bank.memories)]
    covariances = np.tensordot(bank.variances.T, components, 1)
    contrasts = np.linalg.pinv(sm.add_constant(regressors))[1:]
    with float64():
        scales = Scales.of(bank, time, regressors)
    exact = np.einsum("ie,kef,if->ik", contrasts, covariances, contrasts)
    np.testing.assert_allclose(scales.complete.spread[..., 0], exact, rtol=1e-6)
    coarsest = np.repeat([1 / 32, -1 / 13], [32, 13]) / np.sqrt(1 / 32 + 1 / 13)
    np.testing.assert_allclose(
        scales.components.expected[-1] @ bank.variances, covariances @ coarsest @ coarsest, rtol=1e-6
    )


def test_duplicated_drivers_get_no_confident_coefficients():
    x = SCENE.environment.assign(copy=SCENE.environment["temperature"])
    assert (jn.Linear().fit(SCENE.displacement, x).summary()["thermal_coefficient_se"] > 100).all()


def test_a_spike_does_not_bend_pca_but_counts_in_its_score():
    y = SCENE.displacement
    spiked = y.copy()
    spiked.iloc[55, 0] += 1000
    clean, model = jn.PCA().fit(y), jn.PCA().fit(spiked)
    assert (model.normalize(y) - clean.normalize(y)).diff().std().max() < 1
    assert model.summary()["r2_heldout"].iloc[0] < 0.1


@pytest.mark.parametrize("points", [8, 200])
def test_the_papers_pca_matches_scikit_learn(points):
    y = jn.simulate.structure(points, 60, shared_effects=2).displacement
    reference, model = PCA(0.9, svd_solver="full").fit(y), jn.paper.PCA().fit(y)
    assert (model.summary()["components"] == reference.n_components_).all()
    np.testing.assert_allclose(
        model.predict(y), reference.inverse_transform(reference.transform(y)), atol=1e-6
    )


def test_pca_finds_the_rank_and_never_uses_a_points_own_value():
    y = SCENE.displacement
    model = jn.PCA().fit(y)
    assert (model.summary()["components"] == 2).all()
    np.testing.assert_allclose(
        model.predict(y.assign(P1=y["P1"] + 7))["P1"], model.predict(y)["P1"], atol=1e-9
    )


def test_auto_finds_a_lag_and_a_bend():
    scene = jn.simulate.structure(8, 131, lag_days=6, frost_factor=2, noise=0.3)
    model = jn.Auto().fit(scene.displacement[:100], scene.environment)
    assert (model.summary()["response"] == "curved").all()
    np.testing.assert_allclose(model.summary()["lag_days"], 6, atol=1.5)
    # The fitted environment stands in for the history that a later one lacks.
    later = model.normalize(scene.displacement[100:], scene.environment[scene.displacement.index[100] :])
    assert (later - scene.noise[100:]).std().max() < 0.3


def joined(environment, *epochs):
    return align(
        as_environment(environment), as_record(pd.Series(0.0, pd.to_datetime(epochs, format="ISO8601")))
    )[:, 0]


def test_alignment_interpolates_takes_daily_means_and_never_bridges_holes():
    hourly = pd.Series(np.arange(96.0), pd.date_range("2020-01-01", periods=96, freq="h"))
    holed = hourly.drop(hourly.index[26:44])
    np.testing.assert_allclose(
        joined(holed, "2020-01-01 05:30", "2020-01-02 12:00", "2020-01-09 01:00"), [5.5, np.nan, np.nan]
    )
    np.testing.assert_allclose(joined(holed, "2020-01-01", "2020-01-02"), [11.5, np.nan])
    np.testing.assert_allclose(joined(hourly.resample("D").mean(), "2020-01-02 17:00"), [35.5])
    np.testing.assert_allclose(
        joined(hourly.tz_localize("UTC").tz_convert("Asia/Tokyo"), "2020-01-01 05:00"), [5]
    )


def test_one_midnight_epoch_of_an_hourly_record_is_not_a_date():
    scene = jn.simulate.structure(8, 60, interval="1h")
    y, x = scene.displacement, scene.environment
    model = jn.Linear().fit(y, x)
    pd.testing.assert_frame_equal(model.normalize(y[24:25], x), model.normalize(y, x)[24:25])
