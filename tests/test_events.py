"""Known offsets, excluded periods, acknowledgements and new baselines, on simulated structures."""

import numpy as np
import pandas as pd
import pytest

import jaxnorm as jn

SCENE = jn.simulate.structure(8, 131, shared_effects=1, seed=11)
Y, X = SCENE.displacement, SCENE.environment
EPOCHS, UNTIL = Y.index, Y.index[99]


def moved(size, row, points="P2"):
    y = Y.copy()
    y.loc[EPOCHS[row] :, points] += size
    return y


def event(kind, row, point="P2", **more):
    return pd.DataFrame([{"point": point, "date": EPOCHS[row], "event": kind, **more}])


@pytest.fixture(scope="module")
def clean():
    return jn.analyze(Y, X, baseline_until=UNTIL)


@pytest.mark.parametrize("row", [40, 98, 99, 100, 112, 129, 130])
@pytest.mark.parametrize("size", [9.0, -5.4e6])
def test_an_offset_of_unknown_size_is_removed_wherever_it_falls(clean, row, size):
    result = jn.analyze(moved(size, row), X, baseline_until=UNTIL, events=event("offset", row))
    assert (result.state, len(result.alarms)) == ("unchanged", 0)
    difference = (result.normalized - clean.normalized)["P2"]
    assert abs(difference[row:].mean() - difference[:row].mean()) < (2 if 40 <= row <= 112 else 8)
    assert result.points["detectable_step"]["P2"] < 1.6 * clean.points["detectable_step"]["P2"]
    rest = moved(size, row) - result.normalized - sum(result.effects.values())
    assert rest.std().max() < 1e-6


def test_an_offset_of_given_size_changes_nothing(clean):
    result = jn.analyze(moved(30, 50), X, baseline_until=UNTIL, events=event("offset", 50, size=30))
    pd.testing.assert_frame_equal(result.normalized, clean.normalized, atol=1e-6)
    pd.testing.assert_frame_equal(result.points, clean.points, atol=1e-6)
    np.testing.assert_allclose(
        (result.expected - clean.expected)["P2"], 30 * (EPOCHS >= EPOCHS[50]), atol=1e-6
    )


def test_a_wrong_size_and_a_later_change_still_alarm():
    wrong = jn.analyze(moved(30, 110), X, baseline_until=UNTIL, events=event("offset", 110, size=20))
    assert wrong.alarms[["point", "onset"]].to_numpy().tolist() == [["P2", EPOCHS[110]]]
    y = moved(30, 105) + (moved(10, 118) - Y)
    later = jn.analyze(y, X, baseline_until=UNTIL, events=event("offset", 105)).alarms
    assert later[["point", "onset"]].to_numpy().tolist() == [["P2", EPOCHS[118]]]
    assert later["size"][0] == pytest.approx(10, abs=2.5)


@pytest.mark.parametrize("until", [UNTIL, None])
def test_an_offset_at_every_point_raises_no_shared_alarm(until):
    y = Y + np.outer(EPOCHS >= EPOCHS[110], np.linspace(-40, 60, 8))
    result = jn.analyze(y, X, baseline_until=until, events=event("offset", 110, point=None))
    assert (result.state, len(result.alarms)) == ("unchanged", 0)


@pytest.mark.parametrize("method", ["auto", "linear", "pca"])
def test_an_excluded_period_counts_as_gaps_and_stays_in_the_model(method):
    spoilt, gaps = Y.copy(), Y.copy()
    spoilt.iloc[30:50, 1] *= -9
    gaps.iloc[30:50, 1] = np.nan
    result = jn.analyze(spoilt, X, method, UNTIL, events=event("exclude", 30, until=EPOCHS[49]))
    pd.testing.assert_frame_equal(result.normalized, jn.analyze(gaps, X, method, UNTIL).normalized, atol=1e-6)
    np.testing.assert_array_equal(result.model.partitions[0].load().values, spoilt)


def test_a_point_excluded_to_the_end_is_not_said_to_be_unchanged():
    points = jn.analyze(Y, X, baseline_until=UNTIL, events=event("exclude", 115, until="2030-01-01")).points
    assert points.loc["P2", ["state", "not_checked_for", "checked_until"]].tolist() == [
        "not_checked",
        "excluded",
        EPOCHS[114],
    ]


def test_events_given_later_are_kept_and_can_be_withdrawn(tmp_path):
    first = jn.analyze(moved(12, 110), X, baseline_until=UNTIL)
    explained = jn.monitor(first.model, events=event("offset", 110, note="New prism"))
    assert (len(first.alarms), len(explained.alarms), explained.findings.revisions.withdrawn) == (1, 0, [1])
    jn.save(explained.model, tmp_path / "model")
    kept = jn.monitor(jn.load(tmp_path / "model"), baseline_until=EPOCHS[120])
    assert (len(kept.alarms), kept.findings.events["note"].tolist()) == (0, ["New prism"])
    again = jn.monitor(explained.model, events=event("withdraw", 110))
    assert again.alarms[["id", "new"]].to_numpy().tolist() == [[1, False]]


def test_an_acknowledgement_stays_with_its_alarm_and_covers_no_later_one():
    y = moved(12, 104) + (moved(15, 121) - Y)
    first = jn.analyze(y[:112], X, baseline_until=UNTIL)
    seen = jn.monitor(first.model, events=event("acknowledge", 111))
    assert (seen.alarms["acknowledged"].tolist(), seen.state) == ([True], "changed")
    alarms = jn.monitor(seen.model, y[112:], X, events=event("acknowledge", 111)).alarms.sort_values("id")
    assert alarms[["id", "new", "acknowledged"]].to_numpy().tolist() == [[1, False, True], [2, True, False]]
    assert alarms["raised"].tolist() == [EPOCHS[111], EPOCHS[130]]


def test_a_new_baseline_carries_an_alarm_that_it_would_not_find_itself(clean, tmp_path):
    y = moved(4.5, 104)
    first = jn.analyze(y[:118], X, baseline_until=UNTIL)
    jn.save(first.model, tmp_path / "model")
    renewed = jn.monitor(jn.load(tmp_path / "model"), baseline_until=EPOCHS[117])
    later = jn.monitor(renewed.model, y[118:], X)
    same = ["id", "point", "detected", "onset", "kind", "size", "raised"]
    pd.testing.assert_frame_equal(later.alarms[same], first.alarms[same])
    assert (first.state, later.state, later.alarms["new"].tolist()) == ("changed", "unchanged", [False])
    assert later.points["velocity"]["P2"] == pytest.approx(clean.points["velocity"]["P2"], abs=0.4)
    whole = jn.monitor(later.model)
    step = (whole.normalized - clean.normalized)["P2"]
    assert step[104:].mean() - step[:104].mean() == pytest.approx(4.5, abs=0.5)
    assert abs((y - whole.expected)["P2"][118:].mean()) < 1.5
    hurt = jn.monitor(renewed.model, (y + moved(10, 122) - Y)[118:], X).alarms
    assert hurt[["id", "new"]].to_numpy().tolist() == [[2, True], [1, False]]


def test_a_table_as_a_spreadsheet_saves_it_reads_like_a_clean_one(tmp_path):
    (tmp_path / "events.csv").write_text(
        "Point;Date;Until;Event;Size;Note\nP2;14.03.2020;;Offset;1,5;=new prism\n\n"
        ";01.02.2021;03.02.2021;EXCLUDE;;\n",
        encoding="utf-8-sig",
    )
    clean = pd.DataFrame(
        [
            ("P2", "2020-03-14", None, "offset", 1.5, "=new prism"),
            (None, "2021-02-01", "2021-02-03", "exclude", None, None),
        ],
        columns=["point", "date", "until", "event", "size", "note"],
    )
    events = jn.io.read_events(tmp_path / "events.csv")
    pd.testing.assert_frame_equal(events, jn.io.read_events(clean))
    pd.testing.assert_frame_equal(events, jn.io.read_events(events))
    assert events["until"][1] == pd.Timestamp("2021-02-03 23:59:59.999999")


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (event("ofset", 50), "has to be one of"),
        (event("offset", 50, point="P99"), "does not have: 'P99'"),
        (event("exclude", 50, until=EPOCHS[40]), "before 'date'"),
        (event("exclude", 50, size=3), "only an offset"),
        (event("offset", 50).rename(columns={"point": "sensor"}), "unknown columns 'sensor'"),
        (event("offset", 50).drop(columns="date"), "need the columns"),
        (event("offset", 50).assign(date="01/02/2020"), "day"),
        (pd.concat([event("offset", 50, size=1), event("offset", 50, size=2)]), "repeats"),
    ],
)
def test_bad_events_are_refused(events, message):
    with pytest.raises(jn.InputError, match=message):
        jn.analyze(Y, X, baseline_until=UNTIL, events=events)


def test_a_diary_without_entries_has_no_events(tmp_path):
    (tmp_path / "diary.csv").write_text("point,date,until,event\n")
    assert jn.io.read_events(tmp_path / "diary.csv").empty


def test_rows_without_dates_have_events_at_row_numbers():
    events = pd.DataFrame({"point": [1], "date": [110], "event": ["offset"]})
    result = jn.analyze(
        moved(20, 110).to_numpy(), X.loc[EPOCHS].to_numpy(), baseline_until=99, interval="12D", events=events
    )
    assert result.state == "unchanged"
