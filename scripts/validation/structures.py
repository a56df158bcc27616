"""Simulated portfolios of 200 bridges in two tracks, of which ten are faulty, over one monitored year."""

from collections.abc import Iterator

import jaxnorm as jn
from validation.common import Line, scaled, share


def run(scale: float, first_seed: int = 0) -> Iterator[Line]:
    for seed in range(first_seed, first_seed + scaled(3, scale)):
        scene = jn.simulate.portfolio(200, 10, seed=seed)
        bridges = jn.Structures(scene.lines, crs=scene.crs, piers=scene.piers)
        tracks = [
            jn.analyze(track, scene.environment, baseline_until=scene.baseline_until, structures=bridges)
            for track in scene.tracks
        ]
        ranked = jn.combine(*tracks).velocity.join(scene.truth["fault"])
        faulty, changed = ranked["fault"] != "", ranked["state"] == "changed"
        missed = ", ".join(ranked["fault"][12:][faulty[12:]]) or "none"
        yield f"Seed {seed}: faulty among the first twelve", f"{faulty[:12].sum()} (missed: {missed})", "9"
        yield "Faulty and `changed`", share([changed[faulty]]), ""
        yield "Healthy and `changed`, from both tracks", share([changed[~faulty]]), "2%"
        healthy = tracks[0].structures.loc[ranked.index[~faulty]].join(ranked[["up_low", "up_high"]])
        yield "Healthy and `changed`, in the first track alone", share([healthy["state"] == "changed"]), "1%"
        for name in ("velocity", "velocity_relative", "acceleration", "up"):
            covered = (healthy[f"{name}_low"] < 0) & (healthy[f"{name}_high"] > 0)
            yield f"Intervals of `{name}` that hold the truth", share([covered]), "95%"
