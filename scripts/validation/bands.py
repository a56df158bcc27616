"""How often the 95% band holds a healthy reading, inside the baseline and in the year after it."""

from collections.abc import Iterator

import numpy as np

from .common import BASELINE, SCENES, Line, analyzed, scaled, scenes


def run(scale: float) -> Iterator[Line]:
    for name, settings in SCENES.items():
        inside = []
        for scene in scenes(scaled(5, scale), **settings):
            low, high = analyzed(scene).band(0.95)
            inside.append((low <= scene.displacement) & (scene.displacement <= high))
        by_epoch = np.mean(inside, axis=(0, 2))
        yield (
            f"{name}: baseline; later",
            f"{by_epoch[:BASELINE].mean():.1%}; {by_epoch[BASELINE:].mean():.1%}",
            "95%",
        )
