"""However a simulated record arrives, monitoring ends where one run on all of it does."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import jaxnorm as jn

SCENE = jn.simulate.structure(8, 131, shared_effects=1, lag_days=3, settlement=4.0, seed=5)
HEALTHY, X = SCENE.displacement.round(2), SCENE.environment
Y = SCENE.with_step(10, 108, "P2").with_step(25, 60, "P4").with_step(-30, 115, "P5").displacement.round(2)
EPOCHS, UNTIL = Y.index, Y.index[99]
EVENTS = pd.DataFrame(
    [
        ("P4", EPOCHS[60], None, "offset"),
        ("P5", EPOCHS[115], None, "offset"),
        ("P1", EPOCHS[20], EPOCHS[30], "exclude"),
    ],
    columns=["point", "date", "until", "event"],
)
HISTORY = ["id", "new", "raised"]
# Two instruments' shares of three stretches, a late baseline epoch, and a point that is added.
PIECES = [
    Y.iloc[rows, columns]
    for rows in (slice(104, 110), slice(110, 120), slice(120, None), [50])
    for columns in (slice(4), slice(4, 7))
] + [Y[["P8"]]]
FIRST = Y.iloc[:104, :7].drop(EPOCHS[50])
WEATHER = [X[EPOCHS[70] : EPOCHS[73]], X[EPOCHS[103] : EPOCHS[115]], X[EPOCHS[115] :]]
FIRST_WEATHER = X[: EPOCHS[103]].drop(WEATHER[0].index)
DELIVERIES = [
    *({"displacement": piece} for piece in PIECES),
    *({"environment": piece} for piece in WEATHER),
    *({"events": EVENTS[row : row + 1]} for row in range(len(EVENTS))),
]


@cache
def one_run():
    return jn.analyze(Y, X, baseline_until=UNTIL, events=EVENTS)


@cache
def first_run():
    return jn.analyze(FIRST, FIRST_WEATHER, baseline_until=UNTIL)


class Deliveries(RuleBasedStateMachine):
    """Pieces come in any order and any number of times. What has not come by the end comes then."""

    @initialize(order=st.permutations(range(len(DELIVERIES))))
    def start(self, order):
        self.model, self.waiting, self.delivered = first_run().model, list(order), []
        self.raised = dict(first_run().alarms[["id", "raised"]].to_numpy())

    @rule()
    def deliver(self):
        if self.waiting:
            self.delivered.append(self.waiting.pop())
            self.monitor(**DELIVERIES[self.delivered[-1]])

    @rule()
    def repeat(self):
        if self.delivered:
            assert not self.monitor(**DELIVERIES[self.delivered[0]]).alarms["new"].any()

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            jn.save(self.model, Path(folder, "model"))
            self.model = jn.load(Path(folder, "model"))

    def monitor(self, **delivery):
        result = jn.monitor(self.model, **delivery)
        self.model = result.model
        for alarm in result.alarms.itertuples():
            assert alarm.new == (alarm.id not in self.raised)
            assert alarm.raised == self.raised.setdefault(alarm.id, alarm.raised)
        return result

    def teardown(self):
        while self.waiting:
            self.deliver()
        result = self.monitor()
        pd.testing.assert_frame_equal(
            result.alarms.drop(columns=HISTORY), one_run().alarms.drop(columns=HISTORY), rtol=1e-6
        )
        pd.testing.assert_frame_equal(result.normalized, one_run().normalized, atol=1e-6, check_freq=False)
        assert result.points["state"].equals(one_run().points["state"])


TestDeliveries = Deliveries.TestCase
TestDeliveries.settings = settings(max_examples=4, stateful_step_count=20)


@pytest.fixture(scope="module")
def model():
    return jn.analyze(HEALTHY[:110], X, baseline_until=UNTIL).model


def said(result):
    return " ".join(repr(result).split())


def test_the_one_run_has_just_the_real_change():
    assert one_run().alarms["point"].tolist() == ["P2"]


def test_series_cover_the_epochs_with_new_readings():
    model = jn.analyze(HEALTHY[:110].drop(EPOCHS[104]), X, baseline_until=UNTIL).model
    result = jn.monitor(model, HEALTHY[:112], X)
    assert list(result.normalized.index) == list(result.expected.index) == list(EPOCHS[[104, 110, 111]])
    assert "learned again" not in said(result)


@pytest.mark.parametrize("level", [0.0, 5_400_000.123])
@pytest.mark.parametrize("row", [50, 105])
def test_a_corrected_value_is_taken_only_when_the_user_says_so(level, row):
    y = HEALTHY / 1000 + level
    model, corrected = jn.analyze(y[:110], X, baseline_until=UNTIL).model, y.copy()
    corrected.iloc[row, 2] += 0.001
    with pytest.raises(jn.InputError, match=r"'P3' at .* has changed since .* --accept corrections"):
        jn.monitor(model, corrected, X)
    result = jn.monitor(model, corrected, X, accept="corrections")
    assert "Values replaced: 1. The largest change is +0.001 units, at 'P3'" in said(result)
    pd.testing.assert_frame_equal(result.points, jn.analyze(corrected, X, baseline_until=UNTIL).points)


def test_the_same_values_in_single_precision_are_no_correction(model):
    assert "replaced" not in said(jn.monitor(model, HEALTHY.astype("float32"), X))


def test_a_release_with_another_reference_and_window_keeps_the_older_epochs_and_a_real_change(model):
    y = SCENE.with_step(10, 118, "P2").displacement.round(2)
    years = np.asarray((EPOCHS - EPOCHS[0]).days / 365.25)
    reprocessed = y.sub(3.0 * years, axis=0)
    reprocessed = (reprocessed - reprocessed.iloc[30]).round(2)
    with pytest.raises(jn.InputError, match="--accept release"):
        jn.monitor(model, reprocessed[30:], X)
    result = jn.monitor(model, reprocessed[30:], X, accept="release")
    np.testing.assert_allclose(result.model.partitions[0].load().values, reprocessed, atol=0.02)
    assert result.alarms["point"].tolist() == ["P2"]
    assert "moved to its reference" in said(result)


def test_new_epochs_that_start_from_zero_are_refused_until_the_user_says_so(model):
    instalment = (HEALTHY - HEALTHY.iloc[110])[110:]
    with pytest.raises(jn.InputError, match="another reference"):
        jn.monitor(model, instalment, X)
    assert jn.monitor(model, instalment, X, accept="release").state == "unchanged"


@pytest.mark.parametrize("shift", [25.0, -HEALTHY.iloc[109], np.linspace(-20, 30, 8)])
def test_a_jump_of_most_points_where_a_file_begins_is_one_alarm(model, shift):
    result = jn.monitor(model, HEALTHY[110:120] + shift, X)
    assert result.alarms[["scope", "onset"]].to_numpy().tolist() == [["shared", EPOCHS[110]]]
    assert (result.state, "their reference" in said(result)) == ("changed", True)
    assert jn.monitor(result.model, HEALTHY[120:] + shift, X).alarms[["id", "new"]].to_numpy().tolist() == [
        [1, False]
    ]
    offset = pd.DataFrame({"date": EPOCHS[[110]], "event": "offset"})
    assert jn.monitor(result.model, events=offset).state == "unchanged"


def test_a_crowd_that_steps_by_one_amount_is_one_alarm_beside_a_point_that_differs():
    scene = jn.simulate.structure(64, 131, seed=2).with_step(20, 115, "P2")
    y = scene.displacement.add(25.0 * (np.arange(131) >= 115), axis=0)
    result = jn.analyze(y, scene.environment, baseline_until=UNTIL)
    assert {None, "P2"} <= set(result.alarms["point"]) and len(result.alarms) < 8
    assert (result.points["state"] == "changed").all()


def test_points_that_step_unevenly_inside_a_file_each_keep_their_alarm(model):
    y = HEALTHY + np.outer(EPOCHS >= EPOCHS[118], np.linspace(12, 40, 8))
    assert jn.monitor(model, y[110:], X).alarms["point"].nunique() == 8


def test_revised_weather_is_named_and_taken_only_when_the_user_says_so(model):
    kept, taken = (jn.monitor(model, HEALTHY, X + 0.5, accept=accept) for accept in (None, "corrections"))
    assert "by up to 0.5, and were not taken" in said(kept)
    pd.testing.assert_frame_equal(taken.points, jn.analyze(HEALTHY, X + 0.5, baseline_until=UNTIL).points)


def test_a_driver_that_was_too_sparse_is_used_once_it_is_filled_in():
    both = X.assign(level=np.sin(np.arange(len(X)) / 900))
    y = HEALTHY.add(6 * both["level"][EPOCHS], axis=0)
    first = jn.analyze(y, both.assign(level=both["level"][EPOCHS[80] :]), baseline_until=UNTIL)
    filled = jn.monitor(first.model, environment=both)
    assert (first.findings.drivers, filled.findings.drivers) == (("temperature",), ("temperature", "level"))
    pd.testing.assert_frame_equal(filled.points, jn.analyze(y, both, baseline_until=UNTIL).points)


def test_a_reading_far_off_is_flagged_at_a_point_that_has_changed_before():
    y = Y[["P2"]].copy()
    assert not jn.analyze(y, X, baseline_until=UNTIL).points["latest_far_off"].any()
    y.iloc[-1] += 40
    assert jn.analyze(y, X, baseline_until=UNTIL).points["latest_far_off"].all()
