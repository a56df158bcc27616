"""The default analysis on three real records. JAXNORM_DATA names their folder; see docs/validation.md."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jaxnorm as jn

DATA = Path(os.environ.get("JAXNORM_DATA", Path(__file__).parents[3] / "shared" / "data"))
DRAWS = 5


def z24() -> Iterator[tuple[str, str, str]]:
    """Natural frequencies of a bridge that was damaged on purpose."""
    frequencies = jn.read_displacement(DATA / "z24" / "frequencies.csv")
    temperatures = jn.read_environment(DATA / "z24" / "temperatures.csv", drivers="all")
    first = jn.analyze(frequencies, temperatures, baseline_until="2000-06-21 01:00").alarms["detected"].min()
    yield "Z24: first alarm", f"{first}", "from 2000-07-19 04:00 to 2000-07-21 04:00"


def dam() -> Iterator[tuple[str, str, str]]:
    """A pendulum in an arch dam with no known damage."""
    pendulum = jn.read_displacement(DATA / "dam" / "pendulum.csv")
    environment = jn.read_environment(DATA / "dam" / "environment.csv", drivers=["Tb", "Water_Level"])
    result = jn.analyze(pendulum, environment, baseline_until="2009-12-31")
    rms = np.sqrt((result.residuals.loc["2010":] ** 2).mean().item())
    yield "Dam: RMS residual 2010–2012; alarms", f"{rms:.3f} mm; {len(result.alarms)}", "at most 1.6 mm; none"


def egms() -> Iterator[tuple[str, str, str]]:
    """An InSAR burst with no known event, and steps added to 1% of its points."""
    burst = jn.read_displacement(next((DATA / "egms").glob("*.zip")))
    onset = len(burst.loc[:"2023-06-30"]) + 10
    shares = []
    for seed in range(DRAWS):
        chosen = np.random.default_rng(seed).permutation(burst.shape[1]) < burst.shape[1] // 100
        changed = burst + 10.0 * np.outer(np.arange(len(burst)) >= onset, chosen)
        flagged = jn.analyze(changed, baseline_until="2023-06-30").points["possible_damage"].to_numpy()
        shares.append((flagged[chosen].mean(), flagged[~chosen].mean()))
    found, others = np.transpose(shares)
    measured = f"{found.mean():.0%} ({found.min():.0%} to {found.max():.0%}); {others.mean():.2%}"
    yield (
        f"EGMS, {DRAWS} draws: 10 mm steps found; others flagged in 1.5 years",
        measured,
        "at least 60%; at most 2.5%",
    )
    flagged = jn.analyze(burst).points["possible_damage"]
    yield "EGMS as it is, no baseline: points flagged in 5 years", f"{flagged.mean():.1%}", "5% if none moved"


def run(quick: bool) -> Iterator[tuple[str, str, str]]:
    """All three."""
    for record in (z24, dam, egms):
        yield from record()
