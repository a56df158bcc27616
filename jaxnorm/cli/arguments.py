"""The command's arguments."""

import argparse
import csv

from jaxnorm import __version__
from jaxnorm.normalizers.registry import METHODS


def parser() -> argparse.ArgumentParser:
    """Of `jaxnorm` and its four commands."""
    main = argparse.ArgumentParser(
        "jaxnorm", description="Remove thermal movement from displacement series, and find what changed."
    )
    main.add_argument("--version", action="version", version=f"jaxnorm {__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        added.add_argument("--device", choices=["cpu", "gpu"], help="default: a GPU if JAX finds one")
        return added

    demo = command("demo", "find a hidden step in a simulated bridge")
    demo.add_argument("--out", default="jaxnorm-demo", metavar="DIR", help="default: %(default)s")

    analyze = command("analyze", "normalize a record, judge its sensors and find changes")
    _add_files(analyze)
    analyze.add_argument("--method", type=str.lower, choices=METHODS, default="auto", help="default: auto")
    analyze.add_argument(
        "--baseline-until", metavar="DATE", help="the last healthy date; default: search the whole record"
    )
    analyze.add_argument(
        "--all-correlations", action="store_true", help="compute MIC and Kendall's tau on large records too"
    )
    _add_screening(analyze, 0.01, "0.01")

    monitor = command("monitor", "judge new epochs with a saved model")
    monitor.add_argument("model", metavar="MODEL", help="model.jaxnorm of an earlier run")
    _add_files(monitor)
    _add_screening(monitor, None, "the model's")

    compare = command("compare", "score every method on a record")
    _add_files(compare)
    compare.add_argument("--paper", action="store_true", help="compare the published procedures")
    return main


def _names(text: str) -> list[str] | str:
    """Comma-separated, and quoted as in a CSV file where a name holds a comma."""
    return text if text == "all" else [name.strip() for name in next(csv.reader([text]), [])]


def _add_files(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "displacement", metavar="DISPLACEMENT", help="a table, EGMS zip, GIS layer or HDF5 file"
    )
    command.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    command.add_argument("--environment", metavar="FILE", help="temperature and other drivers")
    command.add_argument(
        "--drivers",
        type=_names,
        metavar="A,B",
        help="columns, temperature first, or 'all'; without --environment, of the displacement file",
    )
    command.add_argument("--points", type=_names, metavar="A,B", help="only these points")
    command.add_argument("--bbox", metavar="W,S,E,N", help="only this area (write --bbox=-3,... if negative)")
    group = command.add_argument_group("what a file cannot say")
    group.add_argument("--units", metavar="UNIT", help="of the displacement, such as m")
    group.add_argument("--temperature-units", metavar="UNIT", help="C, F, K or 0.1C")
    group.add_argument("--pass-time", metavar="HH:MM", help="the UTC time of epochs that have only a date")
    group.add_argument("--timezone", metavar="ZONE", help="of times that state none, such as Europe/Rome")
    group.add_argument("--environment-timezone", metavar="ZONE", help="if it differs from --timezone")
    order = group.add_mutually_exclusive_group()
    order.add_argument("--dayfirst", action="store_const", const=True, help="01/02/2020 is in February")
    order.add_argument(
        "--monthfirst", action="store_const", const=False, dest="dayfirst", help="or in January"
    )
    group.add_argument("--sheet", metavar="NAME", help="the displacement's sheet or layer")
    group.add_argument("--environment-sheet", metavar="NAME", help="the environment's sheet")


def _add_screening(command: argparse.ArgumentParser, rate: float | None, default: str) -> None:
    command.add_argument(
        "--false-alarm-rate",
        type=float,
        default=rate,
        metavar="R",
        help=f"the chance that a healthy point alarms in a year; default: {default}",
    )
    command.add_argument("--format", type=str.lower, choices=["csv", "parquet", "gpkg"], default="csv")
    command.add_argument("--scheduler", metavar="ADDRESS", help="do the work on this Dask cluster")
