"""How often a simulated step on a tenth of the points is found within ten epochs."""

from collections.abc import Iterator

from .common import (
    BASELINE,
    MONITORED,
    ONSET,
    SCENES,
    Line,
    analyzed,
    found,
    scaled,
    scenes,
    share,
    stepped,
)

# In mm. Noise with memory hides more.
STEPS = dict.fromkeys(SCENES, 3.6) | {
    "shared, coloured heavy-tailed noise": 5.5,
    "slow noise": 8.0,
    "1/f noise": 8.0,
}


def promised(count: int) -> Iterator[Line]:
    """A step of a fixed size, and those that the healthy record's `detectable_step` promises."""
    for name, settings in SCENES.items():
        hits: list[list] = [[], [], []]
        for scene in scenes(count, 200, **settings):
            stated = analyzed(scene).points["detectable_step"].to_numpy()
            cases = [(STEPS[name], ONSET), (stated, BASELINE), (stated / 2, BASELINE)]
            for marks, (sizes, onset) in zip(hits, cases, strict=True):
                moved, points = stepped(scene, sizes, onset)
                marks.append(found(analyzed(moved), points, onset))
        fixed, whole, half = map(share, hits)
        yield f"{name}: {STEPS[name]} mm step", fixed, "at least 90%"
        yield f"{name}: `detectable_step`; half of it", f"{whole}; {half}", "80–97%; below 60%"


def little_to_go_on(count: int) -> Iterator[Line]:
    """The plain scene with a short baseline, a single point, or no baseline."""
    cases = [
        ("29-epoch baseline", scenes(count, 40, 29 + MONITORED), 29, 39),
        ("single point", scenes(4 * count, 1), BASELINE, ONSET),
        ("no baseline", scenes(count), None, 60),
    ]
    for name, healthy, baseline, onset in cases:
        damaged = (stepped(scene, 10, onset) for scene in healthy)
        hits = [found(analyzed(moved, baseline), points, onset) for moved, points in damaged]
        yield f"{name}: 10 mm step", share(hits), "at least 90%"


def unseen_season(count: int) -> Iterator[Line]:
    """Daily readings, a baseline from November to February, and a step in July."""
    baseline, onset = 120, 250
    for name in ("plain", "lag, frost, settlement"):
        hits, others = [], []
        for scene in scenes(count, 40, 300, interval="1D", start="2018-11-01", **SCENES[name]):
            moved, points = stepped(scene, 22.5, onset)
            result = analyzed(moved, baseline)
            hits.append(found(result, points, onset))
            others.append(result.points["state"].drop(points) == "changed")
        yield (
            f"{name}, winter baseline: 15-deviation step in summer; other points changed",
            f"{share(hits)}; {share(others)}",
            "at least 90%; at most 2%",
        )


def run(scale: float) -> Iterator[Line]:
    yield from promised(scaled(4, scale))
    yield from little_to_go_on(scaled(15, scale))
    yield from unseen_season(scaled(10, scale))
