"""What each command does. Each returns the text to print."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxnorm import io
from jaxnorm.analysis import run
from jaxnorm.analysis.loading import load
from jaxnorm.analysis.model import Model
from jaxnorm.analysis.output import destination
from jaxnorm.analysis.result import Result
from jaxnorm.cli.arguments import DISPLACEMENT_OPTIONS, command_line
from jaxnorm.errors import InputError

# A model remembers these, so that later files are read like the first.
REMEMBERED = (
    *DISPLACEMENT_OPTIONS,
    "drivers",
    "temperature_units",
    "environment_timezone",
    "environment_sheet",
)


def demo(options: argparse.Namespace) -> str:
    """Write the simulated bridge's files, and analyze them like any others."""
    from jaxnorm.demo import write_inputs

    _check_device(options)
    with io.staged_output(options.out, group="demo inputs") as folder:
        bridge = write_inputs(folder)
    files = [Path(options.out, bridge[name].name) for name in ("displacement", "environment")]
    with destination(options.out, "csv", files) as out:
        source, environment = io.open_displacement(files[0]), io.read_environment(files[1])
        result = run.analyze(source, environment, baseline_until=bridge["baseline_until"], out=out)
    same = {"environment": str(files[1]), "baseline_until": str(bridge["baseline_until"]), "out": options.out}
    return (
        f"{bridge['story']}\n\n{_closing(result, options)}\n"
        "The inputs are there too, as templates. The same run:\n"
        f"  {io.printable(command_line(['analyze', str(files[0])], same))}"
    )


def analyze(options: argparse.Namespace) -> str:
    """`jaxnorm.analyze` from files to files."""
    _check_device(options)
    with destination(options.out, options.format, _inputs(options)) as out:
        assert out is not None
        result = run.analyze(
            *_read(options, out.scratch),
            options.method,
            options.baseline_until,
            options.false_alarm_rate,
            all_correlations=options.all_correlations,
            out=replace(out, reading=_remembered(options)),
            scheduler=options.scheduler,
            progress=True,
        )
    return _closing(result, options)


def monitor(options: argparse.Namespace) -> str:
    """`jaxnorm.monitor` from files to files."""
    _check_device(options)
    model = load(options.model)
    if isinstance(model, Model):
        vars(options).update({k: v for k, v in model.reading.items() if getattr(options, k) is None})
        if options.drivers is None and len(model.timeline.drivers) > 1:
            options.drivers = model.timeline.drivers
    with destination(options.out, options.format, _inputs(options), [options.model]) as out:
        assert out is not None
        result = run.monitor(
            model,
            *_read(options, out.scratch, model.layout.roles if isinstance(model, Model) else ()),
            false_alarm_rate=options.false_alarm_rate,
            out=replace(out, reading=_remembered(options)),
            scheduler=options.scheduler,
            progress=True,
        )
    return _closing(result, options)


def compare(options: argparse.Namespace) -> str:
    """`jaxnorm.compare` from files to comparison.csv."""
    from jaxnorm.analysis import comparison

    _check_device(options)
    name = "comparison.csv"
    with io.staged_output(options.out, inputs=_inputs(options), names=[name], group="comparison") as folder:
        source, environment = _read(options, None)
        displacement = io.read_whole(source)
        table = comparison.compare(displacement, environment, options.paper)
        io.write_table_piece(folder / name, "csv", io.layout_of(displacement), table)
    medians = table.groupby("method", sort=False)[["r2", "r2_heldout", "step_kept"]].median()
    return (
        f"Medians over {displacement.shape[1]} points:\n{medians.to_string(float_format='{:.3f}'.format)}\n"
        f"Every point's scores: {io.printable(Path(options.out, name))}"
    )


def _read(
    options: argparse.Namespace, scratch: Path | None, roles: Iterable[tuple[str, str]] = ()
) -> tuple[io.Source, pd.DataFrame | None]:
    """Open both inputs. Drivers that the displacement's file offers are noted in `options` for the model."""
    environment, drivers = _environment(options)
    chosen = {option: getattr(options, option) for option in DISPLACEMENT_OPTIONS}
    source = io.open_displacement(
        options.displacement, exclude=drivers, roles=roles, scratch=scratch, **chosen
    )
    if environment is None and source.layout.drivers and options.command != "monitor":
        options.drivers = list(source.layout.drivers)
        environment = _environment(options)[0]
    return source, environment


def _environment(options: argparse.Namespace) -> tuple[pd.DataFrame | None, list[str]]:
    """The drivers, and those of their names that are columns of the displacement's own table."""
    if options.environment is None and options.drivers is None:
        return None, []
    path = options.environment or options.displacement
    sheet = options.environment_sheet or (None if options.environment else options.sheet)
    environment = io.read_environment(
        path,
        drivers=options.drivers,
        units=options.temperature_units,
        dayfirst=options.dayfirst,
        sheet=sheet,
        timezone=options.environment_timezone or options.timezone,
        start=options.start,
        interval=options.interval,
    )
    together = Path(path).resolve() == Path(options.displacement).resolve() and sheet == options.sheet
    return environment, list(environment.columns) * together


def _remembered(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in REMEMBERED if getattr(options, name) is not None}


def _inputs(options: argparse.Namespace) -> list[str]:
    return [path for path in (options.displacement, options.environment) if path]


def _check_device(options: argparse.Namespace) -> None:
    try:
        jax.devices(options.device)
    except RuntimeError as error:
        raise InputError(
            'JAX finds no GPU. Install its GPU build (pip install "jax[cuda13]"), or leave out --device gpu.'
        ) from error


def _closing(result: Result, options: argparse.Namespace) -> str:
    return f"{result!r}\n\nOpen {io.printable(Path(options.out, 'report.html'))}; the tables are beside it."
