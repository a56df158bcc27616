import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm

import jaxnorm as jn
from jaxnorm.normalizers.svr import PAPER_SETTINGS

FITTED = 60
SCENE = jn.simulate.structure(8, 100, frost_factor=3, thermal_coefficient=(0.1, 0.9), seed=2)
Y, X = SCENE.displacement.to_numpy(), SCENE.environment.loc[SCENE.displacement.index].to_numpy()
PEER = {
    "linear": {"kernel": "linear"},
    "gaussian": {"kernel": "rbf", "gamma": 1 / 2},
    "polynomial": {"kernel": "poly", "gamma": 1.0, "coef0": 1.0, "degree": 3},
}


def fixed(kernel="gaussian", C=1.0, epsilon=0.1, **more):
    return jn.SVR(kernel=kernel, C=C, epsilon=epsilon, scale=2.0, trend=False, **more)


def scaled(array):
    return (array - np.nanmean(array[:FITTED], 0)) / np.nanstd(array[:FITTED], 0)


def libsvm(x, y, kernel="gaussian", C=1.0, epsilon=0.1, rows=np.arange(FITTED)):  # noqa: B008
    rows = rows[np.isfinite(y[rows])]
    return svm.SVR(C=C, epsilon=epsilon, tol=1e-6, max_iter=5_000_000, **PEER[kernel]).fit(x[rows], y[rows])


def assert_matches_libsvm(x, y, kernel="gaussian", C=1.0, epsilon=0.1):
    model = fixed(kernel, C, epsilon).fit(y[:FITTED], x[:FITTED])
    ours = (model.predict(environment=x) - np.nanmean(y[:FITTED], 0)) / np.nanstd(y[:FITTED], 0)
    theirs = np.stack(
        [libsvm(scaled(x), one, kernel, C, epsilon).predict(scaled(x)) for one in scaled(y).T], 1
    )
    # Where a range of levels is optimal both take its middle, unless rounding pins libsvm to an end.
    level = (ours - theirs).mean(0)
    losses = [
        np.nansum((np.abs(scaled(y) - f)[:FITTED] - epsilon).clip(0), 0) for f in (theirs, theirs + level)
    ]
    level *= np.abs(losses[0] - losses[1]) < 1e-3
    assert (np.abs(level) > 0.005).sum() <= 1
    np.testing.assert_allclose(ours, theirs + level, atol=0.005, rtol=0)


@pytest.mark.parametrize("C", [0.1, 1.0, 10.0, 100.0])
@pytest.mark.parametrize("kernel", PEER)
def test_matches_libsvm_with_inputs_in_kelvin(kernel, C):
    if (kernel, C) != ("polynomial", 100.0):
        assert_matches_libsvm(X + 273.15, Y, kernel, C)
        return
    # Here libsvm's single-precision kernel cache keeps it from the optimum, so compare objectives.
    x = scaled(X)[:FITTED]
    ours = (
        fixed(kernel, C).fit(scaled(Y)[:FITTED], X[:FITTED] + 273.15).predict(environment=X[:FITTED] + 273.15)
    )

    def objective(y, fitted):
        weights = np.polyfit(x[:, 0], fitted, 3)[:3] / np.sqrt([1, 3, 3])
        return weights @ weights / 2 + C * np.maximum(np.abs(y - fitted) - 0.1, 0).sum()

    for one, fitted in zip(scaled(Y)[:FITTED].T[:3], ours.T, strict=False):
        assert objective(one, fitted) <= objective(one, libsvm(x, one, kernel, C).predict(x)) * (1 + 1e-5)


@settings(max_examples=5)
@given(
    seed=st.integers(0, 999), C=st.sampled_from([0.01, 0.1, 1.0]), epsilon=st.sampled_from([0, 0.1, 0.5, 4])
)
def test_matches_libsvm_with_gaps_ties_and_any_tube(seed, C, epsilon):
    random = np.random.default_rng(seed)
    y = np.where(random.random(Y.shape) < 0.2, np.nan, Y + random.standard_t(3, Y.shape))
    assert_matches_libsvm(X.round(0), y, C=C, epsilon=epsilon)


def test_matches_libsvm_with_several_drivers():
    x = np.column_stack([X, np.random.default_rng(0).normal(size=(len(X), 2))])
    assert_matches_libsvm(x, Y + 3 * np.sin(x[:, 1:2]), C=10.0)


def test_summary_has_libsvms_support_vectors_bias_and_heldout_score():
    summary = fixed().fit(Y[:FITTED], X[:FITTED]).summary()
    x, folds = scaled(X), np.arange(FITTED) * 5 // FITTED
    assert (summary["kernel"] == "gaussian").all()
    assert summary[["C", "epsilon", "scale", "kernel_error"]].drop_duplicates().to_numpy().tolist() == [
        [1, 0.1, 2, 0]
    ]
    for row, y, raw in zip(summary.itertuples(), scaled(Y).T, Y[:FITTED].T, strict=True):
        peer = libsvm(x, y)
        assert row.support_vectors == len(peer.support_)
        assert (row.bias - raw.mean()) / raw.std() == pytest.approx(peer.intercept_[0], abs=0.005)
        left = [
            libsvm(x, y, rows=np.flatnonzero(folds != k)).predict(x[:FITTED][folds == k]) for k in range(5)
        ]
        assert row.r2_heldout == pytest.approx(
            1 - np.mean((y[:FITTED] - np.concatenate(left)) ** 2), abs=0.02
        )


@pytest.mark.parametrize("options", [{"trend": False}, PAPER_SETTINGS], ids=["grid", "bayesian"])
def test_the_search_follows_each_points_response(options):
    x = np.random.default_rng(0).uniform(-10, 25, X.shape)
    truth = np.hstack([0.5 * x] * 4 + [5 * np.sin(x / 4)] * 4)
    model = jn.SVR(**options).fit((truth + SCENE.noise.to_numpy() / 3)[:FITTED], x[:FITTED])
    assert (model.summary()["kernel"][4:] == "gaussian").all()
    assert (model.summary()["kernel"][:4] == "linear").sum() >= 2 or options is PAPER_SETTINGS
    assert np.sqrt(np.mean((model.predict(environment=x) - truth) ** 2)) < 0.3


def test_long_record_with_several_drivers_has_bounded_state(monkeypatch):
    monkeypatch.setattr("jaxnorm.normalizers.svr.model.MOST_LANDMARKS", 64)
    random = np.random.default_rng(1)
    x = random.uniform(-2, 2, (3000, 3))
    truth = np.sin(x[:, :1]) + x[:, 1:2] * x[:, 2:] / 3
    y = truth + np.arange(3000)[:, None] / 1000 + 0.2 * random.normal(size=(3000, 2))
    model = jn.SVR(kernel="gaussian", C=3.0, epsilon=0.1, scale=8.0).fit(y, x)
    assert model.states[0]["weights"].shape == (64, 2)
    assert model.summary()["kernel_error"].between(1e-12, 0.01).all()
    np.testing.assert_allclose(model.summary()["velocity"], 1e-3, rtol=0.03)
    assert (model.predict(environment=x) - truth).std(0).max() < 0.05


def test_the_cap_on_iterations_gives_a_status():
    model = fixed(max_iterations=5).fit(Y[:FITTED], X[:FITTED])
    assert (model.summary()["status"] == "not_converged").all()
    assert np.isnan(model.normalize(Y, X)).all()


@pytest.mark.parametrize(
    "setting",
    [{"kernel": "rbf"}, {"C": 0}, {"epsilon": -1}, {"scale": np.nan}, {"degree": 2.5}, {"holdout": 0.8}],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(jn.InputError, match=f"SVR's {next(iter(setting))} must be"):
        jn.SVR(**setting)
