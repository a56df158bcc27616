"""Simulated failures of drivers and sensors, which must neither pass for damage nor hide it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxnorm.simulate import Scene

from .common import ONSET, Line, alarms_after, analyzed, changed, found, scaled, scenes, share, stepped

FAILS = ONSET - 5
FAILURES = {"dead": None, "stuck": None, "offset": 20.0}


def with_spares(scene: Scene, seed: int) -> Scene:
    """Add two more thermometers, which are each off by half a degree at random."""
    air, random = scene.environment["temperature"], np.random.default_rng([seed, 9])
    spares = {name: air + random.normal(0, 0.5, len(air)) for name in ("second", "third")}
    return replace(scene, environment=scene.environment.assign(**spares))


def drivers(count: int) -> Iterator[Line]:
    """A thermometer fails, and five epochs later a tenth of the points move by 20 mm."""
    for name, spares in (("the only thermometer", False), ("one thermometer of three", True)):
        for failure, size in FAILURES.items():
            hits, others, shared = [], [], []
            for seed, scene in enumerate(scenes(count)):
                scene = with_spares(scene, seed) if spares else scene
                moved, points = stepped(scene.with_failed_driver(failure, FAILS, size=size), 20, ONSET)
                result = analyzed(moved)
                hits.append(found(result, points, ONSET))
                others.append(changed(result).drop(points))
                later = alarms_after(result, scene.displacement.index[FAILS - 1])
                shared.append((later["scope"] == "shared").any())
            yield (
                f"{name} {failure}{f' by {size:g} °C' if size else ''}: "
                "20 mm step found; other points changed; structures with a shared alarm",
                f"{share(hits)}; {share(others)}; {share(shared)}",
                "at least 90%; at most 2%; at most 2%",
            )


def sensors(count: int) -> Iterator[Line]:
    """A tenth of the points stop measuring."""
    for failure in ("dead", "stuck"):
        reported, others = [], []
        for scene in scenes(count):
            points = scene.truth.index[:4]
            states = analyzed(scene.with_failed_sensor(failure, FAILS, points)).points["state"]
            reported.append(states[points] == "not_checked")
            others.append(states.drop(points) != "unchanged")
        yield (
            f"{failure} sensors: `not_checked`; other points not `unchanged`",
            f"{share(reported)}; {share(others)}",
            "all; at most 2%",
        )


def run(scale: float) -> Iterator[Line]:
    yield from drivers(scaled(15, scale))
    yield from sensors(scaled(10, scale))
