"""Measure the CPU time and memory of reading a large table.

    python scripts/benchmark_reading.py --points 1000000 --epochs 300
    python scripts/benchmark_reading.py --points 10000 --layout epochs --against ../jaxnorm-0.1.0

The table is written to a temporary folder. Each reading runs in a new process, part by part, as `analyze`
reads it. Importing the package is not counted.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

BLOCK = 20_000


def write_table(path: Path, points: int, epochs: int, layout: str) -> None:
    """Write millimetres with one decimal, with a row per point as EGMS has, or with a row per epoch."""
    random, dates = np.random.default_rng(0), pd.date_range("2018-01-03", periods=epochs, freq="6D")
    if layout == "epochs":
        table = pl.DataFrame(random.normal(0, 5, (epochs, points)), [f"P{i}" for i in range(points)])
        table.insert_column(0, pl.Series("date", dates.date.tolist())).write_csv(path, float_precision=1)
        return
    with path.open("wb") as file:
        for first in range(0, points, BLOCK):
            count = min(BLOCK, points - first)
            places = pl.DataFrame(random.uniform(0, 1e5, (count, 3)), ["easting", "northing", "height"])
            values = pl.DataFrame(random.normal(0, 5, (count, epochs)), list(dates.strftime("%Y%m%d")))
            ids = pl.Series("pid", [f"p{i:09x}" for i in range(first, first + count)])
            table = places.hstack(values).insert_column(0, ids)
            table.write_csv(file, include_header=not first, float_precision=1)


def read_table(path: Path) -> None:
    """Read every part, and print what that took. The sum shows that two versions read the same."""
    from jaxnorm.io import open_displacement

    start, points, total = time.process_time(), 0, 0.0
    for part in open_displacement(path).parts:
        chunk = part.read()
        points, total = points + len(chunk.points), total + chunk.values.sum()
    seconds, usage = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{seconds:.2f} CPU-s, {megabytes:,.0f} MB at most, {points:,} points with the sum {total:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--layout", choices=("points", "epochs"), default="points", help="what a row holds")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--against", type=Path, help="another checkout, whose reader is measured as well")
    parser.add_argument("--read", type=Path, help="only read this file, in this process")
    options = parser.parse_args()
    if options.read:
        read_table(options.read)
        return
    checkouts = [Path(__file__).resolve().parents[1], *filter(None, [options.against])]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "displacement.csv")
        write_table(path, options.points, options.epochs, options.layout)
        print(f"{options.points:,} points x {options.epochs:,} epochs, {path.stat().st_size / 1e6:,.0f} MB")
        for checkout in checkouts * options.repeats:
            print(checkout.name, end=": ", flush=True)
            command = [sys.executable, __file__, "--read", str(path)]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": str(checkout)}, check=True)


if __name__ == "__main__":
    main()
