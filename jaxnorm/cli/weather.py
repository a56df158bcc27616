"""`jaxnorm weather`, which needs no JAX."""

import argparse
import os
import sys
from pathlib import Path

from jaxnorm import io
from jaxnorm.cli.arguments import DISPLACEMENT_OPTIONS, Closing, command_line
from jaxnorm.errors import InputError
from jaxnorm.io.products import OPEN_METEO_CREDIT
from jaxnorm.io.weather import Query, place_of, write_weather

KEY_VARIABLE = "OPEN_METEO_API_KEY"
_GRID_KM = 25  # the archive's coarsest cells


def weather(options: argparse.Namespace) -> Closing:
    """Fetch hourly temperature for a displacement file's place and dates. Returns the text to print."""
    if (options.latitude is None) != (options.longitude is None):
        raise InputError("Give both --latitude and --longitude, or neither.")
    if options.interval and not options.start:
        raise InputError("Weather needs real dates. Give the first one with --start.")
    out = Path(options.out)
    chosen = {name: getattr(options, name) for name in DISPLACEMENT_OPTIONS}
    staging = io.staged_output(
        out.parent,
        inputs=[options.displacement],
        names=[out.name],
        group=f"weather {out.name}",
        receipt=options.receipt,
    )
    with staging as folder:
        source = io.open_displacement(options.displacement, **chosen)
        given = (options.latitude, options.longitude, 0.0)
        latitude, longitude, reach = place_of(source) if options.latitude is None else given
        key = options.key or os.environ.get(KEY_VARIABLE)
        query = Query.of(source.epochs, latitude, longitude, options.url, key)
        print(query, file=sys.stderr, flush=True)
        hours = query.fetch()
        write_weather(folder / out.name, query, hours)

    lines = [
        f"Wrote {hours.count():,} hourly temperatures, from {hours.index[0]:%Y-%m-%d} to "
        f"{hours.index[-1]:%Y-%m-%d %H:%M} UTC, to {io.printable(out)}."
    ]
    if late := (source.epochs > hours.index[-1]).sum():
        lines.append(f"The last {late:,} epochs have none yet: the archive is up to five days behind.")
    if reach > _GRID_KM:
        lines.append(f"Points lie up to {reach:.0f} km from this place. Choose one structure with --bbox.")
    if not source.layout.utc and io.has_time_of_day(source.epochs):
        lines.append("The epochs state no zone. Unless they are in UTC, give it to analyze with --timezone.")
    lines.append(f"{OPEN_METEO_CREDIT} Keep this credit wherever you show them.")
    if not (key or options.url):
        lines.append("The free service is for non-commercial use. For other use, give a key with --key.")
    following = ["analyze", options.displacement, "--environment", options.out, "--out", "results"]
    return Closing("\n".join([*lines, "Next:", f"  {command_line(following, chosen)}"]))
