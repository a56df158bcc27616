"""The chance that a healthy simulated point alarms in a year, and the meaning of q-values."""

from collections.abc import Iterable, Iterator

import numpy as np

from jaxnorm.simulate import Scene

from .common import (
    BASELINE,
    MONITORED,
    ONSET,
    SCENES,
    YEAR,
    Line,
    alarms_after,
    analyzed,
    scaled,
    scenes,
    share,
    stepped,
)

SHORT = 29
# The interval, the epochs of the baseline and of the record, the stated rate, and the number of structures.
# Two weeks of hourly readings at 1% a year would give too few alarms to count.
SAMPLINGS = [("12 days", 100, 131, 0.1, 10), ("1 day", 365, 730, 0.01, 6), ("1 hour", 1008, 1344, 0.3, 5)]


def yearly(name: str, healthy: Iterable[Scene], baseline: int | None, rate: float = 0.01) -> Line:
    """Count the series that alarm after the baseline. What several points share is one more series."""
    alarmed, series, years = 0, 0, 0.0
    for scene in healthy:
        epochs, points = scene.displacement.index, scene.displacement.shape[1]
        start = epochs[(baseline or 1) - 1]
        alarms = alarms_after(analyzed(scene, baseline, false_alarm_rate=rate), start)
        alarmed += alarms["point"].nunique(dropna=False)
        series += points + (points > 1)
        years = (epochs[-1] - start) / YEAR
    chance = 1 - (1 - alarmed / series) ** (1 / years)
    measured = f"{chance:.2%} ({alarmed} in {series * years:,.0f} point-years)"
    return name, measured, f"stated {rate:.0%}; at most {2 * rate:.0%}"


def q_values(count: int) -> Iterator[Line]:
    """At a high stated rate, so that there are false alarms for the q-values to sort out."""
    for name in ("plain", "shared, coloured heavy-tailed noise", "slow noise", "1/f noise"):
        false, listed = [], []
        for scene in scenes(count, 200, **SCENES[name]):
            moved, points = stepped(scene, np.linspace(2, 10, 20), ONSET)
            alarms = analyzed(moved, false_alarm_rate=0.1).alarms.query("q_value <= 0.1 and scope == 'point'")
            false.append(~alarms["point"].drop_duplicates().isin(points))
            listed.append(points.isin(alarms["point"]))
        yield (
            f"{name}, 2 to 10 mm on a tenth of the points: false among q <= 0.1; changed points among them",
            f"{share(false)}; {share(listed)}",
            "at most 10%; none set",
        )


def run(scale: float) -> Iterator[Line]:
    count = scaled(30, scale)
    for name, settings in SCENES.items():
        yield yearly(name, scenes(count, **settings), BASELINE)
    for interval, baseline, epochs, rate, structures in SAMPLINGS:
        for name in ("plain", "slow noise"):
            healthy = scenes(scaled(structures, scale), 200, epochs, interval=interval, **SCENES[name])
            yield yearly(f"{name}, every {interval}, {baseline:,}-epoch baseline", healthy, baseline, rate)
    for name in ("plain", "shared effects", "slow noise"):
        healthy = scenes(count, 40, SHORT + MONITORED, **SCENES[name])
        yield yearly(f"{name}, {SHORT}-epoch baseline", healthy, SHORT)
        yield yearly(f"{name}, no baseline", scenes(scaled(10, scale), **SCENES[name]), None)
    yield yearly("plain, single point", scenes(scaled(300, scale), 1), BASELINE)
    yield from q_values(scaled(6, scale))
