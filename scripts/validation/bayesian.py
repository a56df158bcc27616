"""How often the 95% credible intervals of `Bayesian`, and of a change, hold the simulated truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import jaxnorm as jn
from jaxnorm.monitoring.posterior import change_posterior

from .common import Line, scaled

NOISES: dict[str, dict[str, Any]] = {
    "white noise": {},
    "AR(1) 0.4": {"noise_correlation": 0.4},
    "shared effects": {"shared_effects": 2},
    "shared effects, AR(1) 0.4 Student-t": {
        "shared_effects": 2,
        "noise_correlation": 0.4,
        "noise_freedom": 4,
    },
}
# Points, epochs, mean settlement in mm a year (points differ by 30% of it), and scenes.
SIZES = [(6, 29, 5.0, 40), (40, 100, 1.0, 10)]
TARGET = "90–98%"


def run(scale: float) -> Iterator[Line]:
    for points, epochs, settlement, scenes in SIZES:
        for name, noise in NOISES.items():
            fits = _fits(scaled(scenes, scale), points, epochs, settlement=settlement, **noise)
            yield f"Bayesian, {points} points x {epochs} epochs, {name}", _coverage(fits), TARGET
    fits = _fits(scaled(5, scale), 40, 100)
    yield "Bayesian, 40 points x 100 epochs, every velocity exactly zero", _coverage(fits), TARGET
    fits = _fits(scaled(10, scale), 40, 29, settlement=1.0)
    yield "Bayesian, 40 points x 29 epochs, velocities too alike to tell apart", _coverage(fits), TARGET
    gain = np.sqrt(
        ((fits["velocity"] - fits["true_velocity"]) ** 2).mean() / (fits["unpooled_error"] ** 2).mean()
    )
    yield "Bayesian, the same: RMS error of velocity over Linear's", f"{gain:.2f}", "below 1"
    for kind, size in (("step", 6.0), ("drift", 8.0)):
        yield f"Posterior of a {kind}, AR(1) 0.4 Student-t", _change(kind, size, scaled(100, scale)), TARGET


def _fits(scenes: int, points: int, epochs: int, **settings: Any) -> pd.DataFrame:
    tables = []
    for seed in range(scenes):
        scene = jn.simulate.structure(points, epochs, seed=seed, **settings)
        ours, plain = (
            n.fit(scene.displacement, scene.environment).summary() for n in (jn.Bayesian(), jn.Linear())
        )
        ours["unpooled_error"] = plain["velocity"] - scene.truth["velocity"]
        tables.append(ours.join(scene.truth.add_prefix("true_")))
    return pd.concat(tables)


def _coverage(fits: pd.DataFrame) -> str:
    """A point that failed counts as a miss."""
    thermal, velocity = (
        fits[f"true_{name}"].between(fits[f"{name}_low"], fits[f"{name}_high"]).mean()
        for name in ("thermal_coefficient", "velocity")
    )
    failed = (fits["status"] != "ok").sum()
    return f"thermal coefficient {thermal:.1%}, velocity {velocity:.1%}" + f" ({failed} failed)" * bool(
        failed
    )


def _change(kind: str, size: float, count: int) -> str:
    noise = jn.simulate.structure(count, 130, noise_correlation=0.4, noise_freedom=4).noise
    held = []
    for point, start in zip(noise, np.random.default_rng(0).choice(noise.index[30:110], count), strict=True):
        years = np.asarray((noise.index - start) / pd.Timedelta(days=365.25))
        found = change_posterior(
            noise[point] + size * (years >= 0) * (years if kind == "drift" else 1), kind=kind
        )
        held.append([found.size_low <= size <= found.size_high, found.onset_low <= start <= found.onset_high])
    return "size {:.1%}, onset {:.1%} (whole epochs, so more)".format(*np.mean(held, axis=0))
