import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxnorm as jn
from jaxnorm.normalizers.dae import PAPER_SETTINGS

FITTED, NOISE = 60, 0.1
SMALL = {"mapping_widths": (4, 12), "code_widths": (1, 2, 3)}


def curved(points, seed=0):
    """One unmeasured effect, to which each point responds along its own wave."""
    random = np.random.default_rng(seed)
    effect = random.uniform(-1, 1, (FITTED + 40, 1))
    clean = np.sin(random.uniform(1, 4, points) * effect + random.uniform(0, 6.3, points))
    return clean + NOISE * random.normal(size=clean.shape)


Y = curved(8)


@functools.cache
def fitted():
    return jn.DAE().fit(Y[:FITTED])


def later_error(model, y):
    return np.sqrt(np.nanmean(model.normalize(y)[FITTED:] ** 2))


def test_beats_pca_of_the_same_width_on_a_curved_effect():
    width = int(fitted().summary()["code_width"].iloc[0])
    assert later_error(fitted(), Y) < 1.8 * NOISE
    assert later_error(fitted(), Y) < 0.6 * later_error(jn.PCA(components=width).fit(Y[:FITTED]), Y)


def test_heldout_score_is_near_the_later_error():
    claimed = np.sqrt(np.mean((1 - fitted().summary()["r2_heldout"]) * Y[:FITTED].var(0)))
    assert claimed == pytest.approx(later_error(fitted(), Y), rel=0.25)


@given(point=st.integers(0, 7), change=st.sampled_from([0.01, -0.5, 1e4, np.nan]))
def test_a_point_is_never_reconstructed_from_itself(point, change):
    changed = Y.copy()
    changed[:, point] += change
    np.testing.assert_allclose(fitted().predict(changed)[:, point], fitted().predict(Y)[:, point], atol=1e-12)


@pytest.mark.parametrize("point", range(8))
def test_a_large_step_does_not_spread(point):
    step = np.zeros_like(Y)
    step[FITTED:, point] = 5.0
    moved = (fitted().normalize(Y + step) - fitted().normalize(Y) - step)[FITTED:].mean(0)
    assert np.abs(moved).max() < 0.03 * 5.0


def test_error_surface_covers_the_grid():
    surface = fitted().error_surface()
    assert (list(surface.index), list(surface.columns)) == (list(range(1, 21)), list(range(1, 11)))
    mapping, code = fitted().summary()[["mapping_width", "code_width"]].iloc[0]
    assert surface[code].idxmin() == mapping
    assert NOISE < surface.loc[mapping, code] < surface.loc[1].min()


def test_the_date_is_not_an_input():
    season = np.sin(np.arange(FITTED) / 5)
    assert jn.DAE(**SMALL).fit(season).summary()["r2"].iloc[0] < 0.01


def test_a_refit_compiles_nothing(caplog):
    other = np.random.default_rng(1).normal(size=Y.shape)
    fitted().normalize(Y)
    with jax.log_compiles():
        jn.DAE().fit(other[:FITTED]).normalize(other)
    assert "Compiling" not in caplog.text


def test_thousands_of_points_with_gaps_and_settlement():
    y = curved(2000)
    sinking = -0.02 * np.arange(len(y))[:, None]
    y = np.where(np.random.default_rng(0).random(y.shape) < 0.05, np.nan, y + sinking)
    model = jn.DAE(**SMALL).fit(y[:FITTED])
    normalized = model.normalize(y)
    assert np.nanmean(normalized[-20:]) - np.nanmean(normalized[:20]) == pytest.approx(-1.6, rel=0.05)
    # What is left beside each point's line is little more than its noise.
    assert np.nanstd(np.diff(normalized[FITTED:], axis=0), axis=0).mean() / np.sqrt(2) < 1.3 * NOISE
    y[FITTED:, ::100] += 2.0
    moved = np.nanmean((model.normalize(y) - normalized)[FITTED:], 0)
    np.testing.assert_allclose(moved, 2.0 * (np.arange(2000) % 100 == 0), atol=0.05)


def test_the_published_procedure_copies_its_input():
    y = jn.simulate.structure(4, 53, noise=6.0).displacement
    model = jn.DAE(**PAPER_SETTINGS).fit(y)
    summary, surface = model.summary(), model.error_surface()
    assert (summary["r2"] > 0.99).all()
    mapping, code = summary[["mapping_width", "code_width"]].iloc[0]
    assert surface.stack().idxmin() == (mapping, code)
    assert code >= 4
    # Only the networks' own units take part: a code of width one cannot copy four points.
    assert surface[1].min() > 10 * surface.loc[mapping, code]


@pytest.mark.parametrize(
    "setting", [{"code_widths": ()}, {"mapping_widths": [0, 1]}, {"code_widths": 1.5}, {"steps": 0}]
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(jn.InputError, match="DAE"):
        jn.DAE(**setting)


def test_widths_may_be_any_sequence():
    assert hash(jn.DAE(code_widths=[2, 1], mapping_widths=5)) == hash(
        jn.DAE(code_widths=(1, 2), mapping_widths=(5,))
    )
