import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxnorm as jn
from jaxnorm.correlation import MEASURES, coefficients
from jaxnorm.correlation.information import MOST_SAMPLES

SCIPY = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}


def related(seed, epochs, points=6, step=1e-9, missing=0.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=epochs)
    values = np.outer(x, random.normal(size=points)) + random.normal(size=(epochs, points))
    values[random.random(values.shape) < missing] = np.nan
    x[random.random(epochs) < missing / 2] = np.nan
    return np.round(x / step) * step, np.round(values / step) * step


def assert_matches_scipy(x, values):
    table = jn.correlate(values, x, measures=list(SCIPY))
    for point, y in enumerate(values.T):
        both = np.isfinite(x + y)
        for name, reference in SCIPY.items():
            expected = reference(x[both], y[both])
            assert table[name][point] == pytest.approx(expected.statistic, abs=1e-12)
            assert table[f"{name}_p"][point] == pytest.approx(expected.pvalue, rel=1e-7, abs=1e-300)


@pytest.mark.parametrize("epochs", [29, 53, 600])
@given(seed=st.integers(0, 2**32), step=st.sampled_from([1e-9, 0.1, 1]), missing=st.sampled_from([0, 0.3]))
def test_coefficients_and_p_values_match_scipy(epochs, seed, step, missing):
    assert_matches_scipy(*related(seed, epochs, step=step, missing=missing))


@pytest.mark.parametrize(("step", "missing"), [(1e-9, 0), (1, 0.1)])
def test_long_records_do_not_overflow(step, missing):
    assert_matches_scipy(*related(0, 100_000, points=2, step=step, missing=missing))


def test_kendall_is_exact_for_a_nearly_sorted_series():
    x = np.arange(53.0)
    values = np.column_stack([x, -x, np.r_[1, 0, x[2:]]])
    expected = [stats.kendalltau(x, y).pvalue for y in values.T]
    np.testing.assert_allclose(jn.correlate(values, x, measures="kendall")["kendall_p"], expected)


def test_pearson_survives_a_large_offset():
    x, values = related(1, 29, missing=0.3)
    np.testing.assert_allclose(jn.pearson(x + 1e6, values + 1e7), jn.pearson(x, values), atol=1e-8)


def test_mic_matches_its_authors_program(data):
    series = pd.read_csv(data / "mic" / "spellman.csv", index_col=0)
    published = pd.read_csv(data / "mic" / "spellman-mic.csv", index_col=0)["mic"][series.index]
    assert len(published) == 4381
    np.testing.assert_allclose(
        jn.mic(series.columns.astype(float), series.T.to_numpy()), published, atol=2e-5
    )


def test_mic_is_one_for_noiseless_functions():
    x = np.linspace(-1, 1, 600)
    values = np.column_stack([x, x**2, np.sin(9 * x), np.exp(x), np.abs(x - 0.01), x**3])
    np.testing.assert_allclose(jn.mic(x, values), 1, atol=1e-4)


@pytest.mark.parametrize(
    ("epochs", "points", "step", "missing"),
    [
        (29, 2000, 1e-9, 0),
        (29, 2000, 0.1, 0.2),
        (29, 2000, 1, 0),
        (53, 2000, 1e-9, 0),
        (600, 512, 1e-9, 0.02),
    ],
)
def test_mic_p_values_are_uniform_or_conservative(epochs, points, step, missing):
    x, _ = related(0, epochs, step=step)
    noise = np.random.default_rng(12345).normal(size=(epochs, points))
    noise[np.random.default_rng(1).random(noise.shape) < missing] = np.nan
    p = jn.correlate(np.round(noise / step), x, measures="mic")["mic_p"]
    for level in (0.01, 0.05, 0.2, 0.5):
        assert (p <= level).mean() <= level + 2 * np.sqrt(level / points)
    assert step == 1 or (p <= 0.5).mean() > 0.3


@pytest.mark.parametrize("epochs", [53, 600])
def test_only_mic_finds_a_symmetric_response(epochs):
    x = np.linspace(-1, 1, epochs)
    table = jn.correlate(x[:, None] ** 2 + np.random.default_rng(0).normal(0, 0.1, (epochs, 6)), x)
    assert (table["mic_p"] < 0.005).all()
    assert (table[["pearson_p", "spearman_p", "kendall_p"]] > 0.05).all(axis=None)


def test_bad_points_do_not_spoil_the_others():
    x, values = related(2, 29)
    spoiled = values.copy()
    spoiled[:, 0], spoiled[:, 1], spoiled[1:, 2] = np.nan, 0.1, np.inf
    table = jn.correlate(spoiled, x)
    assert table.loc[[0, 2]].isna().all(axis=None)
    assert table.loc[1].dropna().to_dict() == {"mic": 0, "mic_p": 1}
    pd.testing.assert_frame_equal(table[3:], jn.correlate(values, x)[3:], atol=1e-13)


def test_a_point_seen_at_one_temperature_has_no_correlation():
    x, values = related(3, 29)
    x[:10], values[10:, 0] = 0.1, np.nan
    found = coefficients(x, values)
    np.testing.assert_equal([found[name][0] for name in MEASURES], [np.nan, np.nan, np.nan, 0])


def test_results_do_not_depend_on_the_other_points():
    x, values = related(4, 29, points=2000, step=0.1, missing=0.2)
    pd.testing.assert_frame_equal(jn.correlate(values, x)[:6], jn.correlate(values[:, :6], x), atol=1e-13)


def test_labels_clocks_and_drivers():
    scene = jn.simulate.structure(6, 29)
    environment = scene.environment.assign(cold=-scene.environment["temperature"])
    table = jn.correlate(scene.displacement, environment)
    expected = scene.displacement.corrwith(environment["temperature"])
    assert list(table) == [*MEASURES, *(f"{name}_p" for name in MEASURES)]
    assert table.index.name == "point"
    np.testing.assert_allclose(table["pearson"], expected)
    np.testing.assert_allclose(
        jn.correlate(scene.displacement, environment, driver="cold")["pearson"], -expected
    )
    pd.testing.assert_series_equal(jn.mic(environment["temperature"], scene.displacement[::-1]), table["mic"])
    assert jn.kendall(environment["temperature"], scene.displacement["P2"]) == table["kendall"]["P2"]


def test_bad_input_is_named():
    x, values = related(5, 29)
    for call, message in [
        (lambda: jn.pearson(x[1:], values), "lengths"),
        (lambda: jn.pearson(values, x), "single series"),
        (lambda: jn.pearson(x * np.nan, values), "overlap"),
        (lambda: jn.correlate(values, x, driver="wind"), "wind"),
        (lambda: jn.correlate(values, x, measures=["tau"]), "tau"),
        (lambda: jn.mic(*[np.arange(MOST_SAMPLES + 1)] * 2), "at most"),
    ]:
        with pytest.raises(jn.InputError, match=message):
            call()


def test_coefficients_load_without_scipy():
    code = "import sys, jaxnorm.correlation; sys.exit('scipy.special' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
