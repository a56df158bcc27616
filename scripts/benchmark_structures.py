"""Time `jaxnorm analyze` on a simulated table in random order, without and with structures.

    python scripts/benchmark_structures.py [--points N] [--structures N]

The structures are 100 m lines, each with about 30 points. Needs Linux or macOS, and about 9 GB of temporary
disk for a million points.
"""

import argparse
import os
import resource
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyogrio.raw
import shapely
from benchmark_command import measured, write_burst

ON_STRUCTURES = 0.3
# Degrees of longitude and latitude for each metre at 45° N.
DEGREES = 1 / np.array([78_850, 111_130])


def write_scene(folder: Path, points: int, structures: int) -> None:
    """Place the points of a burst at 800 a square kilometre, and some of them on the lines."""
    write_burst(folder, points)
    random, side = np.random.default_rng(1), 1000 * (points / 800) ** 0.5
    start, angle = random.uniform(0, side, (structures, 2)), random.uniform(0, np.pi, structures)
    run = 100 * np.column_stack([np.cos(angle), np.sin(angle)])
    own = random.integers(structures, size=points)
    on_line = start[own] + run[own] * random.random((points, 1)) + random.normal(0, 3, (points, 2))
    metres = np.where(
        random.random((points, 1)) < ON_STRUCTURES, on_line, random.uniform(0, side, (points, 2))
    )
    degrees, first = ((9, 45) + metres * DEGREES).round(6), 0
    with (folder / "displacement.csv").open("rb") as old, (folder / "points.csv").open("wb") as new:
        header = old.readline()
        while lines := old.readlines(2**24):
            rows, at = (
                pl.read_csv(b"".join([header, *lines]), infer_schema=False),
                degrees[first : first + len(lines)],
            )
            rows.with_columns(longitude=at[:, 0], latitude=at[:, 1]).write_csv(new, include_header=not first)
            first += len(lines)
    (folder / "displacement.csv").unlink()
    shapes = shapely.to_wkb(shapely.linestrings((9, 45) + np.stack([start, start + run], 1) * DEGREES))
    names = np.array([f"B{number}" for number in range(structures)], object)
    pyogrio.raw.write(
        folder / "lines.gpkg", shapes, [names], ["name"], geometry_type="LineString", crs="EPSG:4326"
    )


def analyzed(folder: Path, *options: object) -> tuple[float, float, float]:
    """Return the command's seconds, its seconds of processor time, and its peak gigabytes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    files = folder / "points.csv", "--environment", folder / "weather.csv", "--out", folder / "out"
    seconds, memory = measured(folder, "-m", "jaxnorm", "analyze", *files, *options)
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--structures", type=int, help="default: one for each hundred points")
    options = parser.parse_args()
    structures = options.structures or options.points // 100
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        layer = "--structures", folder / "lines.gpkg"
        # A small run first fills the compilation cache, so that neither of the timed ones pays for it.
        write_scene(folder, min(options.points, 30_000), min(structures, 300))
        analyzed(folder, *layer)
        write_scene(folder, options.points, structures)
        plain, named = analyzed(folder), analyzed(folder, *layer)
    print(f"{os.cpu_count()} cores, {options.points:,} points x 300 epochs\n")
    print("| `jaxnorm analyze` | Time | Processor time | Memory |\n|---|---|---|---|")
    for label, (seconds, processor, memory) in (
        ("Places only", plain),
        (f"{structures:,} structures", named),
    ):
        print(f"| {label} | {seconds:.0f} s | {processor:.0f} s | {memory:.2f} GB |")
    print(f"| Added; the target is 25% | {named[0] / plain[0] - 1:.0%} | {named[1] / plain[1] - 1:.0%} | |")


if __name__ == "__main__":
    main()
