"""Whatever users pass as displacement and environment, as a source and a dated record."""

from typing import Any

import pandas as pd

from jaxnorm import io
from jaxnorm.core.alignment import align, as_environment
from jaxnorm.core.record import Record, as_record
from jaxnorm.errors import InputError

# Rows without dates are given some, from here on.
FIRST_ROW = pd.Timestamp("2000-01-01")


def has_dates(displacement: Any) -> bool:
    """Whether the epochs have dates of their own."""
    if isinstance(displacement, pd.DataFrame | pd.Series):
        return not pd.api.types.is_numeric_dtype(displacement.index)
    return isinstance(displacement, io.Source) or io.is_cube(displacement)


def as_interval(interval: Any) -> pd.Timedelta:
    """A duration, or a number of days."""
    if interval is None:
        raise InputError('These epochs have no dates, so give the time between them, such as interval="12D".')
    try:
        duration = (
            pd.Timedelta(days=interval) if isinstance(interval, int | float) else pd.Timedelta(interval)
        )
    except ValueError as error:
        raise InputError(f'Cannot read the interval {interval!r}. Write it like "12D" or "1h".') from error
    if not duration > pd.Timedelta(0):
        raise InputError(f"The interval has to be positive, not {interval!r}.")
    return duration


def as_source(displacement: Any, interval: pd.Timedelta | None, first_row: int = 0) -> io.Source:
    """Rows without dates are `interval` apart, and start at the record's row `first_row`."""
    if isinstance(displacement, io.Source) or io.is_cube(displacement):
        return io.as_source(displacement)
    if has_dates(displacement) and isinstance(displacement.index, pd.DatetimeIndex):
        return io.as_source(displacement)
    record = as_record(displacement)
    epochs = record.epochs
    if epochs is None:
        interval = as_interval(interval)
        epochs = pd.date_range(
            FIRST_ROW + first_row * interval, periods=len(record.values), freq=interval, unit="us"
        )
    return io.as_source(pd.DataFrame(record.values, epochs, record.columns))


def as_weather(environment: Any, source: io.Source, dated: bool) -> Record | None:
    """The environment with dates. Where either side has none, their rows go together."""
    if environment is None:
        return None
    weather = as_environment(environment)
    if dated and weather.epochs is not None:
        return weather
    rows = Record(source.epochs.to_numpy()[:, None], None, pd.Index([]))
    return Record(align(weather, rows), source.epochs, weather.columns, weather.original)
