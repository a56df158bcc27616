"""`analyze` against known truth."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from tinygp import kernels

import jaxnorm as jn

SCENE = jn.simulate.structure(8, 131, settlement=1.0, lag_days=3, seed=1)
SHARING = jn.simulate.structure(8, 131, shared_effects=1, seed=2)
EPOCHS = SCENE.displacement.index
BASELINE = EPOCHS[99]


def analyzed(scene, baseline=BASELINE, **options):
    return jn.analyze(scene.displacement, scene.environment, baseline_until=baseline, **options)


def test_a_healthy_structure_has_no_alarm_and_true_estimates():
    result = analyzed(SCENE)
    points = result.points
    assert result.alarms.empty
    assert not points["possible_damage"].any()
    assert (points["status"] == "ok").all()
    for name in SCENE.truth:
        assert (abs(points[name] - SCENE.truth[name]) < 3.5 * points[f"{name}_se"]).all()
    assert points["lag_days"].median() == pytest.approx(3, abs=1.5)
    assert result.expected_false_alarms == pytest.approx(0.09, abs=0.005)
    np.testing.assert_allclose(result.normalized[:100].mean(), 0, atol=1e-9)
    assert (result.residuals - SCENE.noise)[100:].std().mean() < 0.5


@pytest.mark.parametrize("baseline", [BASELINE, None])
@settings(max_examples=5)
@given(size=st.floats(8, 40), sign=st.sampled_from([-1, 1]), onset=st.integers(101, 118))
def test_a_step_is_found_and_kept(baseline, size, sign, onset):
    result = analyzed(SCENE.with_step(sign * size, onset, "P3"), baseline)
    (alarm,) = result.alarms.itertuples()
    assert (alarm.scope, alarm.point, alarm.kind) == ("point", "P3", "step")
    assert abs(EPOCHS.get_loc(alarm.onset) - onset) <= 1
    assert onset <= EPOCHS.get_loc(alarm.detected) <= onset + 4
    assert alarm.size == pytest.approx(sign * size, abs=2)
    assert alarm.q_value < 1e-3
    kept = (result.normalized - analyzed(SCENE, baseline).normalized)["P3"]
    assert kept[onset:].mean() - kept[:onset].mean() == pytest.approx(sign * size, rel=0.1)
    assert list(result.points.query("possible_damage").index) == ["P3"]


@pytest.mark.parametrize(("baseline", "onset"), [(BASELINE, 102), (None, 40)])
def test_a_drift_is_called_one(baseline, onset):
    first = analyzed(SCENE.with_drift(15, onset, "P3"), baseline).alarms.iloc[0]
    assert (first["point"], first["kind"]) == ("P3", "drift")
    assert first["size"] == pytest.approx(15, rel=0.25)


def test_a_change_after_an_alarm_is_found_too():
    alarms = analyzed(SCENE.with_step(12, 104, "P2").with_step(-25, 120, "P2")).alarms.sort_values("onset")
    assert list(alarms["onset"]) == list(EPOCHS[[104, 120]])
    np.testing.assert_allclose(alarms["size"], [12, -25], atol=2.5)


@pytest.mark.parametrize("method", ["auto", "pca"])
def test_a_change_at_every_point_does_not_vanish(method):
    result = analyzed(SHARING.with_step(15, 110), method=method)
    shared = result.alarms.query("scope == 'shared'").iloc[0]
    assert shared["onset"] == EPOCHS[110]
    assert pd.isna(shared["point"])
    assert result.points["possible_damage"].all()
    kept = result.normalized - analyzed(SHARING, method=method).normalized
    assert kept[110:].mean().mean() == pytest.approx(15, rel=0.15)


@pytest.mark.parametrize("size", [7, 20])
def test_neighbours_are_not_blamed(size):
    result = analyzed(SHARING.with_step(size, 105, "P1"))
    assert (result.points["components"] == 1).all()
    assert list(result.alarms["point"]) == ["P1"]


@pytest.mark.parametrize("spike", [28, -9999])
def test_spikes_raise_no_alarm_and_spoil_no_fit(spike):
    displacement = SCENE.displacement.copy()
    displacement.iloc[[50, 115], 1] += spike
    result, clean = jn.analyze(displacement, SCENE.environment, baseline_until=BASELINE), analyzed(SCENE)
    assert result.alarms.empty
    assert result.points["reason"].iloc[1].endswith("1 spike was discounted.")
    assert result.points["r2_heldout"].iloc[1] < clean.points["r2_heldout"].iloc[1] - 0.05
    columns = ["thermal_coefficient", "r2_drivers", "detectable_step"]
    np.testing.assert_allclose(result.points[columns], clean.points[columns], rtol=0.2)


def test_an_idle_driver_does_not_blind_the_detector():
    scene = SCENE.with_step(10, 110, "P2")
    idle = np.random.default_rng(0).normal(size=len(scene.environment)) + 3 * (
        scene.environment.index > EPOCHS[99]
    )
    result = jn.analyze(scene.displacement, scene.environment.assign(idle=idle), baseline_until=BASELINE)
    assert list(result.alarms["point"]) == ["P2"]
    assert (result.points["drivers"] == "temperature").all()


def test_the_verdict_tells_its_reasons_apart():
    displacement = SHARING.noise.copy()
    displacement["P1"] += 3 * SHARING.thermal["P1"]
    displacement["P2"] += SHARING.thermal["P2"] / SHARING.thermal["P2"].std() * 1.5
    displacement[["P4", "P5", "P6", "P7", "P8"]] += (
        SHARING.shared[["P4"]].to_numpy() / SHARING.shared["P4"].std() * 4
    )
    points = jn.analyze(displacement, SHARING.environment, baseline_until=BASELINE).points
    assert list(points["verdict"][:4]) == ["sufficient"] + ["insufficient"] * 3
    for point, words in {"P2": "own noise", "P3": "No thermal response", "P4": "shared"}.items():
        assert words in points.loc[point, "reason"]


def test_without_drivers_the_season_is_removed_and_the_verdict_unknown():
    points = jn.analyze(SCENE.displacement, baseline_until=BASELINE).points
    assert (points["verdict"] == "unknown").all()
    assert (points["response"] == "annual").all()
    assert points["thermal_coefficient"].isna().all()


@pytest.mark.parametrize("baseline", [BASELINE, None])
def test_bad_points_units_and_order_change_nothing(baseline):
    scene = SHARING.with_step(10, 110, "P2")
    expected = analyzed(scene, baseline)
    messy = (scene.displacement.iloc[::-1, ::-1] / 1000 + 5).assign(
        constant=1.0, empty=np.nan, infinite=np.inf
    )
    result = jn.analyze(messy, scene.environment, baseline_until=baseline)
    assert list(result.points["status"][-3:]) == ["constant", "empty", "infinite"]
    assert result.normalized.index.equals(messy.index)
    np.testing.assert_allclose(
        result.normalized.loc[EPOCHS, scene.truth.index] * 1000, expected.normalized, atol=1e-6
    )
    pd.testing.assert_frame_equal(result.alarms.iloc[:, :5], expected.alarms.iloc[:, :5])


def test_points_outside_the_sample_and_parts_change_nothing(monkeypatch):
    scene = jn.simulate.structure(30, 131, shared_effects=1, missing=0.02).with_step(12, 70, ["P2", "P29"])
    monkeypatch.setattr("jaxnorm.analysis.learning.REFERENCE_POINTS", 16)
    whole = analyzed(scene, None)
    monkeypatch.setattr("jaxnorm.io.options.PART_VALUES", 131 * 8)
    parts = analyzed(scene, None)
    assert len(parts.model.partitions) == 4
    assert {"P2", "P29"} <= set(whole.alarms["point"])
    pd.testing.assert_frame_equal(parts.alarms, whole.alarms)
    pd.testing.assert_frame_equal(parts.points, whole.points)
    pd.testing.assert_frame_equal(parts.normalized, whole.normalized)


def test_arrays_need_an_interval_and_come_back_as_arrays():
    scene = SCENE.with_step(10, 110, "P2")
    y, x = scene.displacement.to_numpy(), scene.environment.loc[EPOCHS].to_numpy()
    with pytest.raises(jn.InputError, match="interval"):
        jn.analyze(y, x)
    result = jn.analyze(y, x, baseline_until=99, interval="12D")
    assert isinstance(result.normalized, np.ndarray)
    assert result.alarms.loc[0, ["point", "onset"]].tolist() == [1, 110]


def test_xarray_comes_back_as_xarray_and_stays_lazy():
    cube = xr.DataArray(
        SCENE.displacement.to_numpy().T.reshape(2, 4, -1), {"time": EPOCHS}, ("y", "x", "time")
    )
    eager, lazy = (jn.analyze(c, SCENE.environment, baseline_until=BASELINE) for c in (cube, cube.chunk(y=1)))
    assert lazy.normalized.chunks is not None
    xr.testing.assert_allclose(lazy.normalized.compute(), eager.normalized)
    np.testing.assert_allclose(eager.normalized.to_numpy().reshape(8, -1).T, analyzed(SCENE).normalized)


class Proportional:
    """A user's own normalizer."""

    def fit(self, displacement, environment=None):
        self.slopes = np.polyfit(environment.loc[displacement.index, "temperature"], displacement, 1)[0]
        self.points = displacement.columns
        return self

    def predict(self, displacement=None, environment=None):
        return np.outer(environment.loc[displacement.index, "temperature"], self.slopes)

    def normalize(self, displacement, environment=None):
        return displacement - self.predict(displacement, environment)

    def summary(self):
        return pd.DataFrame({"slope": self.slopes}, self.points)


def test_a_users_own_normalizer_works_but_is_not_saved(tmp_path):
    result = analyzed(SCENE.with_step(12, 110, "P2"), method=Proportional())
    assert list(result.alarms["point"]) == ["P2"]
    assert (result.points["method"] == "Proportional").all()
    with pytest.raises(jn.InputError, match="Proportional"):
        jn.save(result.model, tmp_path / "model")
    with pytest.warns(UserWarning, match="No model file"):
        result.write(tmp_path)
    assert (tmp_path / "points.csv").exists()
    assert not (tmp_path / "model.jaxnorm").exists()


class Subclass(jn.Linear):
    """It runs like a built-in normalizer, but no file could name it."""


@pytest.mark.parametrize(
    "method", [Subclass(), jn.GPR(kernel=kernels.Matern32())], ids=["subclass", "kernel"]
)
def test_a_normalizer_that_cannot_be_saved_loses_only_the_model_file(method, tmp_path):
    result = analyzed(SCENE, method=method, out=tmp_path)
    assert {file.name for file in tmp_path.glob("[!.]*")} == {
        "alarms.csv",
        "map.html",
        "normalized.csv",
        "normalized.png",
        "points.csv",
        "report.html",
        "summary.json",
    }
    assert "There is no model file" in repr(result)


class LessTheMean(Proportional):
    """A user's normalizer that takes all that the points share."""

    def predict(self, displacement=None, environment=None):
        return displacement.mean(axis=1).to_numpy()[:, None]


@pytest.mark.parametrize("method", ["auto", "pca", LessTheMean()], ids=["auto", "pca", "custom"])
@pytest.mark.parametrize("baseline", [BASELINE, None])
def test_a_shared_change_too_small_for_an_alarm_stays(method, baseline):
    changed = SHARING.with_drift(2, 90)
    kept = (
        analyzed(changed, baseline, method=method).normalized
        - analyzed(SHARING, baseline, method=method).normalized
    )
    assert kept[-10:].mean().mean() - kept[:80].mean().mean() > 0.85 * changed.change[-10:].mean().mean()


def test_the_posterior_of_an_alarm_covers_the_truth():
    posterior = analyzed(SCENE.with_step(10, 110, "P2")).posterior(0)
    assert posterior.onset == EPOCHS[110]
    assert posterior.size_low < 10 < posterior.size_high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline_until": "01/02/2020"}, "Write it like"),
        ({"baseline_until": "2018-01-20"}, "needs 8 epochs"),
        ({"false_alarm_rate": 5}, "between 0 and 1"),
        ({"method": "magic"}, "Unknown method"),
        ({"method": "linear", "environment": None}, "needs an environment"),
        ({"environment": SCENE.environment.shift(5000, "D")}, "No overlap"),
        ({"baseline_until": 99}, "is a date.*Row 99 is 2021-04-05"),
        ({"baseline_until": 2020}, "a year in quotes"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(jn.InputError, match=message):
        jn.analyze(SCENE.displacement, **{"environment": SCENE.environment} | options)


def test_z24_alarms_when_it_is_damaged_and_not_before(data):
    frequencies = jn.read_displacement(data / "z24" / "frequencies.csv")
    temperatures = jn.read_environment(data / "z24" / "temperatures.csv", drivers="all")
    alarms = jn.analyze(frequencies, temperatures, baseline_until="2000-06-21 01:00").alarms
    alarms = alarms[alarms["detected"] > "2000-06-21 01:00"]
    first, onset = alarms.loc[alarms["detected"].idxmin(), ["detected", "onset"]]
    assert onset == pd.Timestamp("2000-07-20 18:00")
    assert pd.Timestamp("2000-07-19 04:00") <= first <= pd.Timestamp("2000-07-21 04:00")


def test_the_healthy_dam_is_forecast_better_than_by_scikit_learn(data):
    environment = jn.read_environment(data / "dam" / "environment.csv", drivers=["Tb", "Water_Level"])
    result = jn.analyze(
        jn.read_displacement(data / "dam" / "pendulum.csv"), environment, baseline_until="2009"
    )
    assert result.alarms.empty
    assert np.sqrt((result.residuals.loc["2010":] ** 2).mean().item()) < 1.65


def test_columns_with_several_levels_are_refused():
    y = SCENE.displacement.iloc[:, :4].set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]]), axis=1)
    with pytest.raises(jn.InputError, match="one name"):
        jn.analyze(y)
