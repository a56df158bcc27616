import io
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import piers
import pytest
from matplotlib import dates

import jaxnorm as jn
from jaxnorm import plot
from jaxnorm.report.canvas import sheet
from jaxnorm.report.series import trace

PNG = b"\x89PNG"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    paths = piers.write_inputs(tmp_path_factory.mktemp("piers"))
    return jn.read_displacement(paths["displacement"]), jn.read_environment(paths["environment"])


@pytest.fixture(scope="module")
def result(inputs):
    return jn.analyze(*inputs, baseline_until=piers.BASELINE_UNTIL)


def changed(result, **fields):
    return SimpleNamespace(findings=replace(result.findings, **fields))


@pytest.mark.parametrize("name", ["series", "alarm", "shared", "response", "map", "detectable_step"])
def test_each_figure_shows_in_a_notebook_and_saves(result, name):
    figure, pdf = getattr(plot, name)(result), io.BytesIO()
    figure.savefig(pdf, format="pdf")
    assert pdf.getvalue().startswith(b"%PDF")
    assert figure._repr_png_().startswith(PNG)


def test_series_are_the_results_own_on_one_scale(inputs, result):
    before, after = plot.series(result, "Pier 2").axes
    np.testing.assert_allclose(before.lines[0].get_ydata(), inputs[0]["Pier 2"], atol=1e-4)
    np.testing.assert_allclose(after.lines[0].get_ydata(), result.normalized["Pier 2"], atol=1e-4)
    np.testing.assert_allclose(after.lines[0].get_xdata(), dates.date2num(inputs[0].index))
    assert np.ptp(before.get_ylim()) == pytest.approx(np.ptp(after.get_ylim()))


def test_the_chart_first_reaches_its_limit_at_the_alarm(result):
    level, chart = plot.alarm(result).axes
    assert level.get_title("left") == piers.DAMAGED
    days, statistic = chart.lines[0].get_data()
    assert days[np.argmax(statistic >= 1)] == dates.date2num(result.alarms["detected"].iloc[0])


def test_the_response_has_the_slope_of_the_thermal_coefficient(result):
    (axes,) = plot.response(result, "Pier 1").axes
    for line in axes.lines:
        slope = np.polyfit(*line.get_data(), 1)[0]
        assert slope == pytest.approx(result.points.loc["Pier 1", "thermal_coefficient"], rel=0.05)


def test_the_map_is_to_scale_and_marks_the_damaged_pier(result):
    figure = plot.map(result)
    (axes,) = (axes for axes in figure.axes if axes.get_title("left") == "Alarms")
    place = result.findings.sample.loc[piers.DAMAGED, ["longitude", "latitude"]].to_numpy(float)
    np.testing.assert_allclose(axes.lines[-1].get_xydata(), [place])
    east, north = np.diff(axes.transData.transform([place, place + 1]), axis=0)[0]
    assert east / north == pytest.approx(np.cos(np.radians(place[1])), rel=1e-3)


def test_names_are_not_read_as_mathematics(inputs):
    names = {"Pier 1": r"$\nonsense{$", "Pier 2": "_hidden", "Pier 3": "two\nlines"}
    renamed = jn.analyze(inputs[0].rename(columns=names), inputs[1], baseline_until=piers.BASELINE_UNTIL)
    figure = plot.series(renamed, names.values())
    assert [axes.get_title("left") for axes in figure.axes[::2]] == [
        r"$\nonsense{$",
        "_hidden",
        r"two\nlines",
    ]
    for drawn in (figure, plot.detectable_step(renamed), plot.response(renamed)):
        drawn.savefig(io.BytesIO(), format="png")


def test_the_hosts_settings_neither_change_nor_matter(result):
    plain = plot.alarm(result).png()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 30}):
        settings = dict(dict.items(matplotlib.rcParams))
        assert plot.alarm(result).png() == plain
        assert dict(dict.items(matplotlib.rcParams)) == settings


def test_pyplot_is_never_imported():
    code = (
        "import sys, pandas, jaxnorm.plot\n"
        "jaxnorm.plot.error_surface(pandas.DataFrame([[1.0, 2.0], [3.0, 4.0]])).png()\n"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_long_series_keeps_its_peaks_and_gaps():
    values = pd.Series(np.random.default_rng(0).normal(size=100_000))
    values.iloc[[777, 88_888]], values.iloc[40_000:50_000] = [50, -60], np.nan
    values.index = pd.date_range("2000", periods=len(values), freq="h")
    drawn = trace(sheet(2).panel(1, 0, 5, 1), values, "black").get_ydata()
    assert len(drawn) <= 1500
    assert (np.nanmin(drawn), np.nanmax(drawn), np.isnan(drawn).sum()) == (-60, 50, 1)


def test_the_error_surface_marks_the_smallest_error():
    errors = pd.DataFrame(1.0, index=range(1, 21), columns=range(1, 11))
    errors.loc[14, 3], errors.loc[1, 1] = 0.25, np.nan
    axes = plot.error_surface(errors).axes[0]
    assert axes.lines[0].get_xydata().tolist() == [[14, 3]]
    assert axes.collections[0].get_array().max() == 4


def test_what_cannot_be_drawn_is_refused_with_the_cause(result):
    with pytest.raises(jn.InputError, match="coordinates"):
        plot.map(changed(result, layout=replace(result.findings.layout, x=None, y=None)))
    with pytest.raises(jn.InputError, match="No point has an alarm"):
        plot.alarm(changed(result, alarms=result.findings.alarms[:0]))
    with pytest.raises(jn.InputError, match="too few points"):
        plot.shared(changed(result, shared=None))
    with pytest.raises(jn.InputError, match="Pier 99"):
        plot.series(result, "Pier 99")
