"""Time the whole command on simulated files, against yardsticks from the same run, and print a table.

    python scripts/benchmark_command.py [--points N] [small] [long] [many]

Needs Linux or macOS, and about 8 GB of temporary disk for a million points.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from jaxnorm import simulate

Line = tuple[str, str, str]
ATTRIBUTES = 22  # beside the id and the coordinates, as in an EGMS burst


def measured(folder: Path, *arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a Python process, whose compilation cache is in `folder`."""
    start = time.perf_counter()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_COMP")}
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(
        command, env=environment | {"XDG_CACHE_HOME": str(folder)}, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def analyzed(folder: Path) -> tuple[float, float]:
    """`jaxnorm analyze` with default settings, on the folder's two files."""
    files = folder / "displacement.csv", "--environment", folder / "weather.csv", "--out", folder / "out"
    return measured(folder, "-m", "jaxnorm", "analyze", *files)


def write_sensors(folder: Path, scene: simulate.Scene) -> None:
    scene.displacement.round(2).to_csv(folder / "displacement.csv")
    scene.environment.round(1).to_csv(folder / "weather.csv")


def write_burst(folder: Path, points: int) -> None:
    """An EGMS-style table of 300 epochs, in which one point in 200 has a step."""
    scene = simulate.structure(
        1, 300, interval="6D", weather_interval="1h", lag_days=1, shared_effects=1, seed=3
    )
    scene.environment.round(1).to_csv(folder / "weather.csv")
    epochs, random = scene.displacement.index, np.random.default_rng(0)
    causes = np.column_stack([scene.thermal, scene.shared, np.linspace(0, -5, 300)])
    with (folder / "displacement.csv").open("wb") as file:
        for first in range(0, points, 20_000):
            count = min(20_000, points - first)
            values = causes @ random.uniform(0, 1.5, (3, count)) + 1.5 * random.normal(size=(300, count))
            values += (
                10.0
                * (random.random(count) < 0.005)
                * (np.arange(300)[:, None] >= random.integers(20, 280, count))
            )
            table = {"pid": [f"p{number:09x}" for number in range(first, first + count)]}
            table |= {
                name: (base + random.random(count)).round(6)
                for name, base in (("latitude", 45), ("longitude", 9))
            }
            table |= {f"attribute_{number}": random.random(count).round(2) for number in range(ATTRIBUTES)}
            table |= dict(zip(epochs.strftime("%Y%m%d"), values.round(1), strict=True))
            pl.DataFrame(table).write_csv(file, include_header=first == 0)


def small(folder: Path, _: int) -> Iterator[Line]:
    write_sensors(folder, simulate.structure(6, 29, seed=5))
    first = analyzed(folder)[0]
    pairs = [(measured(folder, "-c", "import jax, pandas")[0], analyzed(folder)[0]) for _ in range(5)]
    imports, warm = np.median(pairs, 0)
    yield (
        "6 points x 29 epochs, cache warm",
        f"{warm:.1f} s, {warm / imports:.1f}x `import jax, pandas`",
        "3x",
    )
    yield "The same, very first run", f"{first:.1f} s, {first / imports:.1f}x", "10x"


def long(folder: Path, _: int) -> Iterator[Line]:
    runs = []
    for epochs in (10_000, 100_000):
        write_sensors(
            folder, simulate.structure(20, epochs, interval="1h", lag_days=0.3, shared_effects=1, seed=5)
        )
        runs.append(analyzed(folder))
    (shorter, _), (seconds, memory) = runs
    yield "20 sensors x 100,000 hourly epochs, first run", f"{seconds:.0f} s, {memory:.2f} GB", "60 s, 2 GB"
    yield "The same, over 10,000 epochs", f"{seconds / shorter:.1f}x", "12x"


def many(folder: Path, points: int) -> Iterator[Line]:
    write_burst(folder, points // 10)
    fewer = analyzed(folder)[0]
    write_burst(folder, points)
    copy = "import polars, sys; polars.read_csv(sys.argv[1]).write_csv(sys.argv[2])"
    plain = measured(folder, "-c", copy, folder / "displacement.csv", folder / "copy.csv")[0]
    (folder / "copy.csv").unlink()
    seconds, memory = analyzed(folder)
    job = f"{points:,} points x 300 epochs, hourly temperature"
    yield (
        job,
        f"{seconds:.0f} s, {seconds / plain:.1f}x polars' read and write ({plain:.1f} s), {memory:.2f} GB",
        "10x, 2 GB",
    )
    yield "The same, over a tenth of the points (first run)", f"{seconds / fewer:.1f}x", "11x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["small", "long", "many"])
    parser.add_argument("--points", type=int, default=1_000_000)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, pandas {pd.__version__}, polars {pl.__version__}\n")
    print("| `jaxnorm analyze` | Measured | Target, at most |\n|---|---|---|")
    for job in options.jobs:
        with tempfile.TemporaryDirectory() as folder:
            for line in {"small": small, "long": long, "many": many}[job](Path(folder), options.points):
                print("| " + " | ".join(line) + " |", flush=True)


if __name__ == "__main__":
    main()
