"""Measure the statistical claims of docs/validation.md, and print a Markdown table for each study."""

import argparse
import importlib
import sys
import time

STUDIES = [
    "false_alarms",
    "power",
    "intervals",
    "bands",
    "changes",
    "faults",
    "records",
    "forecasts",
    "bayesian",
]
STUDIES += ["structures"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; by default all"
    )
    parser.add_argument(
        "--scale", type=float, default=1.0, help="simulate this many times as many structures (default 1)"
    )
    options = parser.parse_args()
    if unknown := sorted(set(options.studies) - set(STUDIES)):
        parser.error(f"there is no study called {unknown[0]}")
    for name in options.studies or STUDIES:
        study, started = importlib.import_module(f"validation.{name}"), time.perf_counter()
        print(f"## {name}\n\n{study.__doc__}\n\n| Case | Measured | Target |\n|---|---|---|")
        for line in study.run(options.scale):
            print("| " + " | ".join(line) + " |", flush=True)
        print(flush=True)
        print(f"{name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
