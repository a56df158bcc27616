"""Measure the statistical claims of docs/validation.md, and print them as a Markdown table.

python scripts/validate.py [--quick] [STUDY ...]
"""

import argparse
import importlib

STUDIES = ["alarms", "records", "bayesian"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; by default all"
    )
    parser.add_argument("--quick", action="store_true", help="simulate fewer structures")
    options = parser.parse_args()
    print("| Case | Measured | Target |\n|---|---|---|")
    for study in options.studies or STUDIES:
        for line in importlib.import_module(f"validation.{study}").run(options.quick):
            print("| " + " | ".join(line) + " |", flush=True)


if __name__ == "__main__":
    main()
