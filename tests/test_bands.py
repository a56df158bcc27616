"""Expected values, bands, effects, forecasts and mixed instruments, against simulated truth."""

import numpy as np
import pandas as pd
import pytest

import jaxnorm as jn

SCENE = jn.simulate.structure(8, 131, seed=2)
X, EPOCHS = SCENE.environment, SCENE.displacement.index
UNTIL = EPOCHS[99]
DRIVERS = X.assign(level=40 + 5 * np.sin(np.arange(len(X)) / 700) + 3 * np.sin(np.arange(len(X)) / 131))
LEVEL = DRIVERS["level"][EPOCHS]
Y = SCENE.displacement.add(0.8 * LEVEL, axis=0)


@pytest.fixture(scope="module")
def result():
    return jn.analyze(Y, DRIVERS, baseline_until=UNTIL)


def inside(y, low, high):
    return ((low <= y) & (y <= high)).to_numpy().mean()


@pytest.mark.parametrize("noise", [{}, {"shared_effects": 2, "settlement": 1.0}, {"slow_noise": 1.5}])
def test_bands_hold_the_readings_as_often_as_they_say(noise):
    scene = jn.simulate.structure(200, 131, seed=1, **noise)
    y = scene.displacement
    result = jn.analyze(y, scene.environment, baseline_until=UNTIL)
    for level in (0.5, 0.95):
        low, high = result.band(level)
        for rows in (slice(100), slice(100, None)):
            assert inside(y[rows], low[rows], high[rows]) == pytest.approx(
                level, abs=0.04 if level < 0.9 else 0.02
            )


@pytest.mark.parametrize("until", [UNTIL, None])
def test_damage_leaves_the_band_and_gaps_have_an_expected_value(until):
    y = Y.copy()
    y.iloc[110:, 1] += 12
    y.iloc[[40, 105], 2] = np.nan
    result = jn.analyze(y, DRIVERS, baseline_until=until)
    assert (y > result.band()[1])["P2"][110:].all()
    assert (Y - result.expected).abs().max().max() < 7


def test_effects_follow_their_own_drivers_with_a_coefficient_for_each(result):
    level = result.effects["level"].sub(0.8 * (LEVEL - LEVEL[:100].mean()), axis=0)
    assert level.std().max() < 0.6
    points = result.points
    assert inside(0.8, points["coefficient_level_low"], points["coefficient_level_high"]) >= 0.75
    assert points["coefficient_level_se"].max() < 0.15


@pytest.mark.parametrize("method", ["auto", "linear", "gpr", "pca"])
def test_effects_add_up_and_the_band_is_the_same_for_every_method(result, method):
    own = jn.analyze(Y, DRIVERS, method, UNTIL)
    assert (Y - own.normalized - sum(own.effects.values())).std().max() < 1e-9
    pd.testing.assert_frame_equal(own.band()[0], result.band()[0])


def test_a_forecast_is_what_monitoring_will_expect(result):
    model = jn.analyze(Y[:110], DRIVERS[: EPOCHS[109]], baseline_until=UNTIL).model
    expected, low, high = jn.forecast(model, DRIVERS[EPOCHS[109] :], level=0.9, at=EPOCHS[110:])
    for forecast, later in zip((expected, low, high), (result.expected, *result.band(0.9)), strict=True):
        np.testing.assert_allclose(forecast, later[110:], atol=1e-6)
    daily = jn.forecast(model, DRIVERS[: EPOCHS[111]]).expected
    assert len(daily) == 24
    np.testing.assert_allclose(daily.loc[EPOCHS[110]], expected.iloc[0], atol=1e-6)


def test_a_forecast_without_weather_is_wider_and_still_holds(result):
    model = jn.analyze(Y[:100], DRIVERS[: EPOCHS[99]], baseline_until=UNTIL).model
    _, low, high = jn.forecast(model, at=EPOCHS[100:])
    assert ((high - low).mean() > 1.5 * (result.band()[1] - result.band()[0])[100:].mean()).all()
    assert inside(Y[100:], low, high) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Say when"),
        ({"at": "2019-01-01"}, "after the model's last"),
        ({"environment": DRIVERS, "level": 95}, "between 0 and 1"),
    ],
)
def test_bad_forecasts_are_refused(result, arguments, message):
    with pytest.raises(jn.InputError, match=message):
        jn.forecast(result.model, **arguments)


def test_unlike_instruments_keep_their_units_and_do_not_touch_each_other(result, tmp_path):
    random, season = np.random.default_rng(0), np.sin(2 * np.pi * np.asarray(EPOCHS.day_of_year) / 365)
    seepage = (
        900 * np.exp((LEVEL - 40) / 6)
        + 300 * season
        + random.normal(0, 9, 131)
        + 200 * (EPOCHS >= EPOCHS[115])
    )
    mixed = Y.add_suffix(" (mm)")
    mixed.insert(3, "Weir (l/min)", seepage)
    both = jn.analyze(mixed, DRIVERS, baseline_until=UNTIL)
    assert list(both.normalized) == list(mixed)
    for column in ("thermal_coefficient_se", "velocity_se", "detectable_step"):
        np.testing.assert_allclose(both.points[column].drop("Weir (l/min)"), result.points[column], rtol=1e-6)
    assert both.points["unit"].tolist() == ["mm"] * 3 + ["l/min"] + ["mm"] * 5
    assert both.alarms[["point", "unit"]].to_numpy().tolist() == [["Weir (l/min)", "l/min"]]
    text = " ".join(repr(both).split())
    assert all(words in text for words in ("l/min from about", "mm/year; ", "l/min/year"))
    both.write(tmp_path, series=["effects", "band"])
    assert list(pd.read_csv(tmp_path / "effect_level.csv", index_col=0)) == list(mixed)
    added = jn.monitor(
        jn.load(tmp_path / "model.jaxnorm"), LEVEL.rename("Well (m)")[105:] + random.normal(0, 0.1, 26)
    )
    assert added.points["unit"].tolist()[-2:] == ["mm", "m"]
