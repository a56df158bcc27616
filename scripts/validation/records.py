"""The default analysis on three real records. JAXNORM_DATA names their folder; see docs/validation.md."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jaxnorm as jn

from .common import Line, alarms_after, changed, scaled

DATA = Path(os.environ.get("JAXNORM_DATA", Path(__file__).parents[3] / "shared" / "data"))


def z24() -> Iterator[Line]:
    """Natural frequencies of a bridge that was damaged on purpose."""
    frequencies = jn.read_displacement(DATA / "z24" / "frequencies.csv")
    temperatures = jn.read_environment(DATA / "z24" / "temperatures.csv", drivers="all")
    until, dead = "2000-06-21 01:00", temperatures.copy()
    dead.loc["2000-07-01":, dead.columns[0]] = np.nan
    for name, drivers in (("Z24", temperatures), ("Z24, one thermometer blanked from 07-01", dead)):
        first = alarms_after(jn.analyze(frequencies, drivers, baseline_until=until), until)["detected"].min()
        yield (
            f"{name}: first alarm after the baseline",
            f"{first}",
            "from 2000-07-19 04:00 to 2000-07-21 04:00",
        )


def dam() -> Iterator[Line]:
    """A pendulum in an arch dam with no known damage."""
    pendulum = jn.read_displacement(DATA / "dam" / "pendulum.csv")
    environment = jn.read_environment(DATA / "dam" / "environment.csv", drivers=["Tb", "Water_Level"])
    result = jn.analyze(pendulum, environment, baseline_until="2009-12-31")
    rms = np.sqrt((result.residuals.loc["2010":] ** 2).mean().item())
    later = len(alarms_after(result, "2009-12-31"))
    yield (
        "Dam: RMS residual 2010–2012; alarms after the baseline; inside it",
        f"{rms:.3f} mm; {later}; {len(result.alarms) - later}",
        "at most 1.6 mm; none; none set",
    )


def egms(draws: int) -> Iterator[Line]:
    """An InSAR burst with no known event, and steps added to 1% of its points."""
    burst = jn.read_displacement(next((DATA / "egms").glob("*.zip")))
    onset = len(burst.loc[:"2023-06-30"]) + 10
    shares = []
    for seed in range(draws):
        chosen = np.random.default_rng(seed).permutation(burst.shape[1]) < burst.shape[1] // 100
        moved = burst + 10.0 * np.outer(np.arange(len(burst)) >= onset, chosen)
        alarms = alarms_after(jn.analyze(moved, baseline_until="2023-06-30"), "2023-06-30 23:59")
        flagged = burst.columns.isin(alarms["point"])
        shares.append((flagged[chosen].mean(), flagged[~chosen].mean()))
    found, others = np.transpose(shares)
    measured = f"{found.mean():.0%} ({found.min():.0%} to {found.max():.0%}); {others.mean():.2%}"
    yield (
        f"EGMS, {draws} draws: 10 mm steps found; others that alarm in 1.5 years",
        measured,
        "at least 60%; at most 2.5%",
    )
    flagged = changed(jn.analyze(burst))
    yield "EGMS as it is, no baseline: points changed in 5 years", f"{flagged.mean():.1%}", "5% if none moved"


def run(scale: float) -> Iterator[Line]:
    yield from z24()
    yield from dam()
    yield from egms(scaled(3, scale))
