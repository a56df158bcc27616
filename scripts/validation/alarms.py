"""False alarms, power and interval coverage of the default analysis, on simulated structures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import jaxnorm as jn
from jaxnorm.simulate import Scene

BENT: dict[str, Any] = {"lag_days": 3, "frost_factor": 1.9, "settlement": 1.0}
SCENES: dict[str, dict[str, Any]] = {
    "plain": {},
    "lag, frost, settlement": BENT,
    "shared effects": {"shared_effects": 2},
    "all of these": BENT | {"shared_effects": 2},
    "shared, coloured heavy-tailed noise": {
        "shared_effects": 2,
        "noise_correlation": 0.4,
        "noise_freedom": 4,
    },
}
YEAR = 31  # epochs, 12 days apart
Line = tuple[str, str, str]


def scenes(count: int, points: int = 40, baseline: int = 100, **settings: Any) -> Iterator[Scene]:
    """Structures whose records start in different seasons."""
    for seed in range(count):
        start = pd.Timestamp("2018-01-03") + pd.Timedelta(days=47 * seed % 365)
        yield jn.simulate.structure(points, baseline + YEAR, start=start, seed=seed, **settings)


def analyzed(scene: Scene, baseline: int | None = 100) -> Any:
    """With default settings."""
    return jn.analyze(scene.displacement, scene.environment, baseline_until=baseline and baseline - 1)


def alarming(result: Any, besides: Any = ()) -> int:
    """Points, the shared chart included, with at least one alarm."""
    return len(set(result.alarms["point"]) - set(besides))


def found(result: Any, scene: Scene, onset: int, points: Any = None) -> int:
    """How many of `points` alarm within ten epochs of the onset; by default, whether anything does."""
    epochs = scene.displacement.index
    timely = result.alarms[result.alarms["detected"].between(epochs[onset], epochs[onset + 9])]
    return int(len(timely) > 0) if points is None else len(set(timely["point"]) & set(points))


def damaged(scene: Scene, sizes: Any, onset: int) -> tuple[Scene, pd.Index]:
    """Steps of alternating sign on three points, too few to look like a shared effect."""
    points = scene.displacement.columns[:3]
    for number, (point, size) in enumerate(zip(points, np.broadcast_to(sizes, len(points)), strict=True)):
        scene = scene.with_step((-1) ** number * size, onset, point)
    return scene, points


def five_scenes(count: int, names: Any = SCENES) -> Iterator[Line]:
    """With 40 points and 100 baseline epochs."""
    for name in names:
        step = 5.5 if "heavy" in name else 3.6
        false, hits, covered = 0, np.zeros(3), []
        for scene in scenes(count, **SCENES[name]):
            result = analyzed(scene)
            false += alarming(result)
            low, high = (
                result.points[[f"{c}_{end}" for c in scene.truth]].to_numpy() for end in ("low", "high")
            )
            # Of the mean slope over the baseline, which frost steepens.
            frost = (scene.thermal[:100] < 0).mean() * (SCENES[name].get("frost_factor", 1) - 1)
            truth = scene.truth.assign(thermal_coefficient=scene.truth["thermal_coefficient"] * (1 + frost))
            covered.append(((low < truth) & (truth < high)).mean())
            stated = result.points["detectable_step"].to_numpy()[:3]
            for case, sizes in enumerate([step, stated, stated / 2]):
                changed, points = damaged(scene, sizes, 100 if case else 110)
                hits[case] += (
                    found(analyzed(changed), changed, 100 if case else 110, points) / len(points) / count
                )
        thermal, velocity = np.mean(covered, 0)
        yield f"{name}: false alarms in {41 * count:,} point-years", f"{false / 41 / count:.2%}", "at most 2%"
        yield f"{name}: {step} mm step found", f"{hits[0]:.1%}", "at least 90%"
        yield (
            f"{name}: `detectable_step` found; half of it",
            f"{hits[1]:.0%}; {hits[2]:.0%}",
            "80–97%; below 60%",
        )
        yield f"{name}: coefficient; velocity covered", f"{thermal:.1%}; {velocity:.1%}", "90–98%"


def little_to_go_on(count: int) -> Iterator[Line]:
    """The plain scene with a short baseline, a single point, or no baseline."""
    cases = [
        ("29-epoch baseline", 40, 29, count),
        ("single point", 1, 100, 12 * count),
        ("no baseline", 40, None, count),
    ]
    for name, points, baseline, runs in cases:
        false, hits, tried = 0, 0, 0
        onset, years = (baseline + 10, 1.0) if baseline else (60, 131 / YEAR)
        for number, scene in enumerate(scenes(runs, points, baseline or 100)):
            result = analyzed(scene, baseline)
            false += alarming(result) if baseline else len(result.alarms)
            if number < 2 * count:
                changed, where = damaged(scene, 10, onset)
                hits, tried = (
                    hits + found(analyzed(changed, baseline), changed, onset, where),
                    tried + len(where),
                )
        rate = false / (points + (points > 1)) / runs / years
        yield (
            f"{name}: false alarms; 10 mm step found",
            f"{rate:.2%}; {hits / tried:.0%}",
            "at most 2%; at least 90%",
        )


def short_and_shared(count: int) -> Iterator[Line]:
    """The hardest case: the shared effects themselves have to be learned from a year of epochs."""
    false = sum(alarming(analyzed(scene, 29)) for scene in scenes(count, 40, 29, shared_effects=2))
    yield "29-epoch baseline, shared effects: false alarms", f"{false / 41 / count:.2%}", "none set"


def neighbours(count: int) -> Iterator[Line]:
    """Changes at many points, and at one."""
    for name in ("plain", "shared effects"):
        hits, kept = np.zeros(2), np.zeros(2)
        for scene in scenes(count, **SCENES[name]):
            before = analyzed(scene).normalized
            for case, points in enumerate([scene.truth.index, scene.truth.index[:20]]):
                result = analyzed(scene.with_step(15, 110, points))
                hits[case] += found(result, scene, 110) / count
                kept[case] += (result.normalized - before)[points][110:].mean().mean() / 15 / count
        yield f"{name}: 15 mm on all; half the points found", "{:.0%}; {:.0%}".format(*hits), "at least 90%"
        yield f"{name}: share of those steps in `normalized`", "{:.0%}; {:.0%}".format(*kept), "at least 90%"
        for points, runs in ((6, 5 * count), (40, count)):
            changed = (scene.with_step(20, 110, "P1") for scene in scenes(runs, points, **SCENES[name]))
            rate = sum(alarming(analyzed(scene), ["P1"]) for scene in changed) / points / runs
            yield f"{name}: the others' false alarms, 20 mm on one of {points}", f"{rate:.2%}", "at most 2%"
        shares, close = [], []
        for scene in scenes(count, **SCENES[name]):
            changed, result = scene.with_step(8, 60, "P1"), analyzed(scene, None)
            after = analyzed(changed, None)
            difference = (after.normalized - result.normalized)["P1"]
            shares.append((difference[60:].mean() - difference[:60].mean()) / 8)
            onsets = scene.displacement.index.get_indexer(after.alarms.query("point == 'P1'")["onset"])
            close.append((abs(onsets - 60) <= 2).any())
        measured = f"{np.mean(shares):.0%} (least {np.min(shares):.0%}); {np.mean(close):.0%}"
        yield f"{name}, no baseline: 8 mm step kept; onset within 2 epochs", measured, "at least 80%"


def run(quick: bool) -> Iterator[Line]:
    """All of the above."""
    count = 20 if quick else 125
    yield from five_scenes(count)
    yield from little_to_go_on(count)
    yield from short_and_shared(count)
    yield from neighbours(count // 2)
