import functools
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
import tinygp
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, RationalQuadratic, WhiteKernel
from threadpoolctl import threadpool_info

import jaxnorm as jn
from jaxnorm.normalizers.gpr import PAPER_SETTINGS

TEXTBOOK = jn.GPR(kernel="squared_exponential", trend=False)
LENGTHS = (0.3, 100)

# Eight points by 60 epochs, as in the common suite, so that compiled shapes are shared.
SCENE = jn.simulate.structure(8, 60, frost_factor=2.5, noise=2.0, seed=3)
X = SCENE.environment.loc[SCENE.displacement.index]
Y = SCENE.displacement + np.sin(X.to_numpy() / np.linspace(2.5, 9, 8)) * 4
GAPPY = Y.mask(np.random.default_rng(0).random(Y.shape) < 0.15)
TIME = np.asarray((Y.index - Y.index[0]) / pd.Timedelta(days=365.25))


@functools.cache
def fitted(normalizer, gaps=False):
    return normalizer.fit(GAPPY if gaps else Y, X)


def optimum(shape, x, y):
    """scikit-learn's best log likelihood, in the data's units."""
    x, seen = np.asarray((x - x.mean()) / x.std(ddof=0)), y.notna().to_numpy()
    peer = GaussianProcessRegressor(ConstantKernel() * shape + WhiteKernel(0.1), normalize_y=True)
    with warnings.catch_warnings(action="ignore"):
        peer.fit(x[seen], y[seen])
    return peer.log_marginal_likelihood_value_ - seen.sum() * np.log(y.std(ddof=0))


def covariance(row, left, right):
    distance = np.abs(left[:, None] - right) / row["length_scale"]
    shapes = {
        "squared_exponential": np.exp(-(distance**2) / 2),
        "exponential": np.exp(-distance),
        "rational_quadratic": (1 + distance**2 / (2 * row["alpha"])) ** -row["alpha"],
    }
    return row["signal_sd"] ** 2 * shapes[row["kernel"]]


def kriging(row, y, new):
    """Universal kriging: the mean and variance at `new`, leave-one-out errors, and the trend."""
    seen = y.notna().to_numpy()
    x, terms = X.to_numpy()[seen, 0], np.column_stack([TIME * 0 + 1, TIME - TIME.mean()])[seen]
    matrix = covariance(row, x, x) + row["noise_sd"] ** 2 * np.eye(len(x))
    inverse = np.linalg.inv(np.block([[matrix, terms], [terms.T, np.zeros((2, 2))]]))
    cross = np.column_stack([covariance(row, new, x), new * 0 + 1, new * 0])
    dual = inverse[:, :-2] @ y[seen]
    variance = row["signal_sd"] ** 2 + row["noise_sd"] ** 2 - ((cross @ inverse) * cross).sum(1)
    return cross @ dual, variance, (dual / np.diag(inverse))[:-2], dual[-1]


@pytest.mark.parametrize("gaps", [False, True])
def test_the_textbook_model_reaches_scikit_learns_optimum_and_equals_tinygp(gaps):
    model, y = fitted(TEXTBOOK, gaps), GAPPY if gaps else Y
    ours = model.summary()["log_marginal_likelihood"]
    gain = ours - [optimum(RBF(1, LENGTHS), X, y[point]) for point in y]
    assert gain.min() > -0.01
    assert gain.median() < 0.5
    with jax.enable_x64(True):
        theirs = model.gaussian_process("P2").log_probability(y["P2"].dropna().to_numpy())
        assert ours["P2"] == pytest.approx(float(theirs), abs=1e-5)


def test_the_kernel_is_the_likeliest_of_three():
    summary = fitted(jn.GPR(trend=False, max_freedom=1.0)).summary()
    shapes = RBF(1, LENGTHS), Matern(1, LENGTHS, nu=0.5), RationalQuadratic(1, 1, LENGTHS, (0.25, 1e4))
    for point in Y:
        peers = np.array([optimum(shape, X, Y[point]) for shape in shapes]) - [0, 0, 1]
        paid = summary["kernel"][point] == "rational_quadratic"
        assert summary["log_marginal_likelihood"][point] - paid > peers.max() - 0.02


@pytest.mark.parametrize(("kernel", "gaps"), [("auto", False), ("auto", True), ("exponential", False)])
def test_predictions_intervals_and_scores_equal_universal_kriging(kernel, gaps):
    model, y = fitted(jn.GPR(kernel=kernel), gaps), GAPPY if gaps else Y
    weather = X * 1.4  # beyond the fitted range too
    middle, (low, high) = model.predict(environment=weather), model.predict_interval(environment=weather)
    for point, row in model.summary().iterrows():
        mean, variance, errors, velocity = kriging(row, y[point], weather.to_numpy()[:, 0])
        elapsed = pd.Series(TIME, y.index).where(y[point].notna())
        shift = velocity * (elapsed.mean() - TIME.mean())
        np.testing.assert_allclose(middle[point], mean + shift, atol=1e-4)
        np.testing.assert_allclose((high - low)[point], 2 * 1.959964 * np.sqrt(variance), rtol=1e-4)
        steady = y[point] - velocity * elapsed
        assert row["velocity"] == pytest.approx(velocity, abs=1e-6)
        assert row["r2_heldout"] == pytest.approx(1 - (errors**2).mean() / steady.var(ddof=0), abs=1e-6)


@pytest.mark.parametrize("kernel", ["squared_exponential", "exponential", "rational_quadratic"])
def test_float32_keeps_its_digits_at_long_length_scales_and_gradients_are_finite(kernel):
    straight = jn.simulate.structure(8, 60, noise=0.3, seed=3).displacement
    model, y, x = jn.GPR(kernel=kernel).fit(straight, X), straight.to_numpy(), X.to_numpy()
    assert model.summary()["length_scale"].max() > 10 * X.std().item()
    np.testing.assert_allclose(model.apply(y, x), model.normalize(straight, X), atol=1e-3)
    # The fitted drivers include the inducing points, where the distance has no derivative.
    assert np.isfinite(jax.grad(lambda x: model.apply(y, x).sum())(x)).all()


def test_many_points_and_gaps_elsewhere_change_nothing():
    smooth = jn.GPR(kernel="squared_exponential")
    expected = fitted(smooth)
    for crowd in (pd.concat([Y] * 32, axis=1).to_numpy(), np.column_stack([Y.iloc[:, :7], GAPPY["P8"]])):
        model = smooth.fit(crowd, X.to_numpy())
        np.testing.assert_allclose(
            model.predict(crowd, X.to_numpy())[:, :7], expected.predict(Y, X).iloc[:, :7], atol=1e-4
        )
        columns = ["r2_heldout", "log_marginal_likelihood"]
        np.testing.assert_allclose(model.summary()[columns][:7], expected.summary()[columns][:7], atol=1e-5)


def test_two_drivers_use_euclidean_distance():
    x = X.assign(level=np.random.default_rng(1).uniform(200, 230, len(X)))
    y = Y.add((x["level"] - 215) ** 2 / 30, axis=0)
    summary = TEXTBOOK.fit(y, x).summary()
    gain = summary["log_marginal_likelihood"] - [optimum(RBF(1, LENGTHS), x, y[point]) for point in y]
    assert gain.between(-0.01, 1).all()
    ratio = x["level"].std() / x["temperature"].std()
    np.testing.assert_allclose(summary["length_scale_level"], summary["length_scale"] * ratio)


def test_knots_are_named_and_close_to_the_exact_fit():
    exact, coarse = fitted(jn.GPR(kernel="exponential")), fitted(jn.GPR(kernel="exponential", knots=32))
    assert set(exact.summary()["approximation"]) == {"none"}
    assert set(coarse.summary()["approximation"]) == {"32 knots"}
    assert (exact.predict(Y, X) - coarse.predict(Y, X)).std().max() < 0.2 * 2.0


def test_a_tinygp_kernel_is_fitted():
    def normalizer():
        return jn.GPR(kernel=tinygp.kernels.quasisep.Matern32(1.0), trend=False)

    assert len({normalizer(), normalizer(), jn.GPR(kernel=tinygp.kernels.Matern32(2.0), trend=False)}) == 2
    summary = fitted(normalizer()).summary()
    gain = summary["log_marginal_likelihood"] - [optimum(Matern(1, LENGTHS, 1.5), X, Y[point]) for point in Y]
    assert gain.between(-0.01, 1).all()
    assert set(summary["kernel"]) == {"Matern32"}


def test_only_the_published_settings_interpolate_noise():
    noise = jn.simulate.structure(64, 60, seed=5).noise
    safe, published = (
        normalizer.fit(noise, X).summary()
        for normalizer in (jn.GPR(block_size=8), jn.GPR(**PAPER_SETTINGS, block_size=8))
    )
    assert safe["r2"].max() < 0.6
    assert abs(safe["r2_heldout"].median()) < 0.1
    assert safe["length_scale"].min() >= 0.3 * X.std(ddof=0).item() - 1e-9
    assert published["r2"].max() > 0.99
    assert published["kernel"].nunique() == 3


def test_a_point_seen_at_one_temperature_gets_a_status():
    x = X.copy()
    x.iloc[:12] = 5.0
    summary = jn.GPR().fit(Y.assign(P1=Y["P1"][:12]), x).summary()
    assert list(summary["status"][:2]) == ["driver_constant", "ok"]


def test_the_hosts_blas_threads_are_restored():
    before = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    TEXTBOOK.fit(Y, X)
    assert before.items() <= {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}.items()


def test_bad_requests_are_refused():
    for settings in ({"kernel": "rbf"}, {"min_length_scale": 0}, {"knots": 1}, {"selection": "best"}):
        with pytest.raises(jn.InputError, match=next(iter(settings))):
            jn.GPR(**settings)
    with pytest.raises(jn.InputError, match="does not know"):
        fitted(TEXTBOOK).gaussian_process("P0")
    with pytest.raises(jn.InputError, match="between 0 and 1"):
        fitted(TEXTBOOK).predict_interval(Y, X, level=95)


def test_the_dam_is_forecast_better_than_by_a_line(data):
    y, x = (
        pd.read_csv(data / "dam" / f"{n}.csv", index_col=0, parse_dates=True)
        for n in ("pendulum", "environment")
    )
    x = x[["Tb", "Water_Level"]]
    ours, line = (n.fit(y[:"2009"], x).normalize(y, x)["CB2"] for n in (jn.GPR(), jn.Linear()))
    assert (ours["2010":] ** 2).mean() < (line["2010":] ** 2).mean()
    assert ours["2010":].std() < 1.25 * ours[:"2009"].std()
