import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import mahalanobis

import jaxnorm as jn
from jaxnorm import charts

EACH_POINT = [charts.shewhart, charts.ewma, charts.cusum]
UNTIL, END = "2020-02-29", 60


def residuals(seed=0, missing=0.0):
    random = np.random.default_rng(seed)
    values = 3 + 2 * random.normal(size=(100, 4)) + random.normal(size=(100, 1))
    values[random.random(values.shape) < missing] = np.nan
    return pd.DataFrame(values, pd.date_range("2020-01-01 06:00", periods=100), list("abcd"))


def test_shewhart_limits():
    frame = residuals(missing=0.1)
    chart, baseline = charts.shewhart(frame, UNTIL, sigmas=2), frame.loc[:UNTIL]
    pd.testing.assert_frame_equal(chart.statistic, frame)
    np.testing.assert_allclose(chart.upper.iloc[-1], baseline.mean() + 2 * baseline.std())
    outside = (frame - baseline.mean()).abs() > 2 * baseline.std()
    pd.testing.assert_frame_equal(chart.signals[END:], outside[END:])
    assert not chart.signals[:END].any(axis=None)


@given(st.integers(0, 2**32), st.floats(0.05, 1))
def test_ewma_matches_pandas(seed, weight):
    frame = residuals(seed, missing=0.2)
    chart, baseline, later = charts.ewma(frame, UNTIL, weight=weight), frame[:END], frame[END:]
    started = pd.concat([baseline.mean().to_frame().T, later])
    expected = (
        started.ewm(alpha=weight, adjust=False, ignore_na=True).mean()[1:].where(later.notna().to_numpy())
    )
    np.testing.assert_allclose(chart.statistic[END:], expected)
    variance = weight / (2 - weight) * (1 - (1 - weight) ** (2 * later.notna().cumsum()))
    np.testing.assert_allclose(chart.lower[END:], baseline.mean() - 3 * baseline.std() * np.sqrt(variance))


@given(st.integers(0, 2**32), st.floats(0, 1))
def test_cusum_is_the_rise_of_a_random_walk_above_its_lowest(seed, slack):
    frame = residuals(seed, missing=0.2)
    z = ((frame - frame[:END].mean()) / frame[:END].std())[END:]
    up, down = (walk - walk.cummin().clip(upper=0) for walk in ((z - slack).cumsum(), (-z - slack).cumsum()))
    chart = charts.cusum(frame, UNTIL, slack=slack, limit=2)
    np.testing.assert_allclose(chart.statistic[END:], up.where(up >= down, -down), atol=1e-12)
    pd.testing.assert_frame_equal(chart.signals[END:], (up > 2) | (down > 2))


@pytest.mark.parametrize(("chart", "published"), [*zip(EACH_POINT, [43.9, 10.8, 10.4], strict=True)])
def test_run_lengths_after_a_shift_of_one_sigma(chart, published):
    values = np.random.default_rng(0).normal(size=(400, 2000))
    values[:END] = stats.zscore(values[:END], ddof=1)
    values[END:] += 1
    run_lengths = chart(values, END - 1).signals[END:].argmax(0) + 1
    # Published EWMA figures are for its final limits; the exact ones start narrower and gain about an epoch.
    assert run_lengths.mean() == pytest.approx(published - (chart is charts.ewma), rel=0.06)


def test_hotelling_matches_scipy_on_the_points_that_an_epoch_has():
    frame = residuals()
    frame[END:] = residuals(missing=0.3)[END:]
    frame.iloc[-1] = np.nan
    chart, mean, covariance = (
        charts.hotelling(frame, UNTIL, alpha=0.01),
        frame[:END].mean(),
        frame[:END].cov(),
    )
    for epoch, row in frame.dropna(how="all").iterrows():
        has, p = row.notna(), row.count()
        distance = mahalanobis(row[has], mean[has], np.linalg.inv(covariance.loc[has, has]))
        limit = p * (END**2 - 1) / (END * (END - p)) * stats.f.isf(0.01, p, END - p)
        if epoch < frame.index[END]:
            limit = (END - 1) ** 2 / END * stats.beta.isf(0.01, p / 2, (END - p - 1) / 2)
        assert (chart.statistic[epoch], chart.upper[epoch]) == pytest.approx((distance**2, limit))
    assert np.isnan(chart.statistic.iloc[-1])


@pytest.mark.parametrize(("missing", "rank"), [(0, 8), (0.15, 8), (0, 5), (0.1, 7)])
def test_hotelling_holds_its_rate(missing, rank):
    random, rates = np.random.default_rng(0), []
    for _ in range(40):
        values = random.normal(size=(400, rank)) @ random.normal(size=(rank, 8))
        values[random.random(values.shape) < missing] = np.nan
        rates.append(charts.hotelling(values, END - 1, alpha=0.05).signals[END:].mean())
    assert 0.02 < np.mean(rates) < 0.06


def test_hotelling_sees_a_point_leave_its_neighbours():
    frame = residuals() + 30 * np.random.default_rng(1).normal(size=(100, 1))
    frame.loc[frame.index[80] :, "b"] += 20
    assert charts.hotelling(frame, UNTIL).signals[80:].all()
    assert charts.shewhart(frame, UNTIL).signals["b"][80:].mean() < 0.2


@pytest.mark.parametrize("chart", [*EACH_POINT, charts.hotelling])
def test_bad_points_order_and_ways_to_name_the_baseline(chart):
    frame = residuals(missing=0.05)
    clean = chart(frame, UNTIL)
    spoiled = chart(frame.assign(empty=np.nan, constant=0.1)[::-1], pd.Timestamp("2020-02-29 08:00+01:00"))
    assert list(spoiled.status) == ["ok"] * 4 + ["empty", "constant"]
    np.testing.assert_allclose(pd.DataFrame(spoiled.statistic).iloc[::-1, :4].squeeze(), clean.statistic)
    assert spoiled.signals.to_numpy().sum() == clean.signals.to_numpy().sum()
    np.testing.assert_allclose(chart(frame.to_numpy(), END - 1).upper, clean.upper)
    assert chart(frame["a"], UNTIL).statistic.index.equals(frame.index)


@pytest.mark.parametrize("chart", [*EACH_POINT, charts.hotelling])
def test_without_a_baseline_the_whole_record_is_judged(chart):
    frame = residuals()
    frame.iloc[10, 0] += 40
    assert np.any(chart(frame).signals.iloc[10])


def test_bad_input_is_named():
    frame = residuals()
    for call, message in [
        (lambda: charts.shewhart(frame, "2019-01-01"), "0 epochs"),
        (lambda: charts.shewhart(frame, "03/02/2020"), "Write it like"),
        (lambda: charts.shewhart(frame, 2020), "row 2020"),
        (lambda: charts.cusum(frame.to_numpy(), UNTIL), "row number"),
        (lambda: charts.ewma(frame, weight=0), "weight"),
        (lambda: charts.hotelling(frame, 4), "fewer points"),
        (lambda: charts.hotelling(frame * 0), "usable"),
    ]:
        with pytest.raises(jn.InputError, match=message):
            call()
