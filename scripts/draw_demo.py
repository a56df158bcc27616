"""Draw docs/demo.png, the README's picture, from the demo's simulated bridge."""

import tempfile
from pathlib import Path

import numpy as np

import jaxnorm as jn
from jaxnorm import demo
from jaxnorm.report.canvas import BLUE, GREY, INK, ORANGE, RED, Sheet, sheet, styled
from jaxnorm.report.content import Findings
from jaxnorm.report.series import time_axis, trace


@styled()
def draw(findings: Findings) -> Sheet:
    (detail,) = findings.details([demo.DAMAGED])
    (alarm,) = detail.alarms.itertuples()
    series, figure = detail.series, sheet(4.9)
    before, after = figure.panel(0.7, 0.4, 8.1, 1.95), figure.panel(0.7, 3.0, 8.1, 1.3)
    lines = trace(before, series["measured"], INK), trace(before, series["environmental"], ORANGE, dots=False)
    before.legend(lines, ["measured", "thermal part"], loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2)
    swing = np.ptp(series["environmental"].to_numpy())
    before.set_title(f"Measured: {demo.DAMAGED} moves {swing:.0f} mm with the temperature", size=11.5)
    trace(after, series["normalized"], BLUE)
    after.set_title(f"Normalized by jaxnorm: a step of {abs(alarm.size):.1f} mm is found", size=11.5)
    signal = alarm.detected, series.loc[alarm.detected, "normalized"]
    after.plot(*signal, "o", color=RED, markersize=7)
    arrow = {"arrowstyle": "->", "color": RED, "shrinkB": 5}
    text = {"textcoords": "offset points", "ha": "right", "va": "center", "color": RED, "size": 10}
    after.annotate(f"alarm on {alarm.detected:%Y-%m-%d}", signal, (-35, 0), arrowprops=arrow, **text)
    after.text(0.008, 0.05, "baseline", color=GREY, transform=after.transAxes)
    for axes in (before, after):
        time_axis(axes, findings)
        axes.set_ylabel("mm")
    truth = f"The true step is {abs(demo.STEP):g} mm, on {demo.ONSET}."
    figure.text(0.7 / 9, 0.02, f"Simulated bridge from jaxnorm demo. {truth}", color=GREY)
    return figure


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        inputs = demo.write_inputs(folder)
        displacement = jn.read_displacement(inputs["displacement"])
        environment = jn.read_environment(inputs["environment"])
    result = jn.analyze(displacement, environment, baseline_until=inputs["baseline_until"])
    (Path(__file__).parents[1] / "docs" / "demo.png").write_bytes(draw(result.findings).png())


if __name__ == "__main__":
    main()
