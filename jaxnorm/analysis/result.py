"""What `analyze` and `monitor` return."""

import os
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm import io
from jaxnorm.analysis.inputs import has_dates
from jaxnorm.analysis.judge import Judge, Judged, Points
from jaxnorm.analysis.model import Model, Partition
from jaxnorm.analysis.output import destination, with_attributes
from jaxnorm.analysis.screening import Outcome
from jaxnorm.analysis.states import STATES
from jaxnorm.core.blocks import in_parallel
from jaxnorm.core.record import as_record, time_first, zone_of
from jaxnorm.errors import InputError
from jaxnorm.report.content import Findings
from jaxnorm.storage import can_save


class Result:
    """Normalized series, a row for each point and for each alarm, and the model for later epochs.

    Series have the type and the labels of the input. After `monitor` they cover the new epochs.
    """

    def __init__(self, outcome: Outcome, first_new: int, given: Any) -> None:
        self._outcome, self._first_new = outcome, first_new
        self._given: Any = None if isinstance(given, io.Source) else given

    @property
    def model(self) -> Model:
        """What `monitor` needs to judge later epochs."""
        return self._outcome.model

    @property
    def findings(self) -> Findings:
        """What the report and `jaxnorm.plot` are made from."""
        return self._outcome.findings

    @property
    def state(self) -> str:
        """The first of `changed`, `unconfirmed`, `not_checked` and `unchanged` that any point has."""
        return next(state for state in STATES if self.findings.counts.get(f"state:{state}"))

    @property
    def expected_false_alarms(self) -> float:
        """How many alarms to expect if nothing has changed."""
        return self.findings.expected_false_alarms

    @cached_property
    def normalized(self) -> Any:
        """The displacement minus its environmental part. Trends and changes are kept."""
        return self._series("normalized")

    @cached_property
    def residuals(self) -> Any:
        """`normalized` minus the level and the trend that the baseline forecasts."""
        return self._series("residuals")

    @cached_property
    def points(self) -> pd.DataFrame:
        """A row per point, with the input's own attributes last."""
        table = pd.concat([with_attributes(*part) for part in self._parts()])
        table = table.astype(
            dict.fromkeys(("method", "status", "verdict", "reason", "state", "not_checked_for"), "str")
        )
        return table.assign(checked_until=self._as_given(table["checked_until"]))

    @cached_property
    def alarms(self) -> pd.DataFrame:
        """A row per change, strongest evidence first. A drift's `size` is per year."""
        alarms = self.findings.alarms
        return alarms.assign(**{column: self._as_given(alarms[column]) for column in ("detected", "onset")})

    def posterior(self, alarm: int = 0, seed: int = 0) -> Any:
        """The posterior of the onset and the size of the change in row `alarm` of `alarms`."""
        from jaxnorm.monitoring.posterior import change_posterior

        alarms, findings = self.findings.alarms, self.findings
        if alarm not in alarms.index:
            raise InputError(f"There is no alarm number {alarm}: there are {len(alarms)}, counted from 0.")
        row = alarms.loc[alarm]
        detail = findings.shared if row["scope"] == "shared" else findings.details([row["point"]])[0]
        assert detail is not None
        series, onsets = detail.series["normalized"], detail.alarms["onset"]
        # Only up to the neighbouring changes, since the posterior is that of one.
        since, until = onsets[onsets < row["onset"]].max(), onsets[onsets > row["onset"]].min()
        series = series[~(series.index < since) & ~(series.index >= until)]
        return change_posterior(
            series,
            around=row["onset"],
            kind=row["kind"].replace("excursion", "step"),
            seed=seed,
        )

    def write(self, out: str | os.PathLike, format: str = "csv") -> None:
        """Write the whole record's tables, the report and the model to a folder, all or nothing."""
        model, epochs = self.model, self.findings.epochs
        io.check_format(format, model.layout, epochs)
        with destination(out, format) as folder:
            assert folder is not None
            for number, part in enumerate(self._parts()):
                folder.write_part(number, model.layout, epochs, *part)
            folder.finish(model, self.findings)
        if not can_save(model.method):
            warnings.warn(f"No model file was written: {model.name} cannot be saved.", stacklevel=2)

    def __repr__(self) -> str:
        from jaxnorm.report.words import summary

        return summary(self.findings)

    def _repr_html_(self) -> str:
        from jaxnorm.report.page import notebook_html

        return notebook_html(self.findings)

    def _as_given(self, times: pd.Series) -> Any:
        """Return epochs in the input's zone, or as row numbers where it has no dates."""
        if self.model.interval is not None:
            return self.findings.epochs.get_indexer(times)
        zone = zone_of(self._given)
        return times if zone is None else times.dt.tz_localize("UTC").dt.tz_convert(zone)

    def _parts(self) -> Iterator[tuple[Points, Judged]]:
        """Each part's results: from memory, or judged again where they were not kept."""
        for number, partition in enumerate(self.model.partitions):
            points, kept = partition.load(), self._outcome.judged
            yield points, kept[number] if kept else next(in_parallel(self._outcome.judge, [points]))

    def _series(self, name: str) -> Any:
        given, epochs = self._given, self.findings.epochs[self._first_new :]
        if getattr(given, "chunks", None) is not None and self._first_new == 0:
            return self._lazy_series(name)
        frames = [pd.DataFrame(getattr(s, name)[self._first_new :], epochs, p.ids) for p, s in self._parts()]
        frame = pd.concat(frames, axis=1)
        if given is None:
            return frame
        if io.is_cube(given):
            clock = time_first(given).dims[0]
            return io.like(given.isel({clock: _times(given).isin(epochs)}), frame)
        record = as_record(given)
        values = frame.to_numpy()[:, frame.columns.astype(str).get_indexer(record.columns.astype(str))]
        if not has_dates(given):
            return record.like(values)
        rows = epochs.get_indexer(record.epochs)
        labelled = record.like(np.vstack([values, np.zeros(values.shape[1])])[rows])
        return labelled[(rows if record.order is None else rows[np.argsort(record.order)]) >= 0]

    def _lazy_series(self, name: str) -> Any:
        import dask
        import dask.array

        cube, epochs = time_first(self._given), self.findings.epochs
        pieces = [
            dask.array.from_delayed(
                dask.delayed(_one_series, pure=False)(_Opaque(self._outcome.judge, partition), name),
                (len(epochs), len(hashes)),
                float,
            )
            for partition, hashes in zip(self.model.partitions, self._outcome.hashes, strict=True)
        ]
        rows = epochs.get_indexer(_times(cube))
        values = dask.array.concatenate(pieces, axis=1)[rows].reshape(cube.shape)
        return cube.copy(deep=False, data=values).transpose(*self._given.dims)


def _times(cube: Any) -> pd.DatetimeIndex:
    return pd.to_datetime(cube.indexes[time_first(cube).dims[0]], utc=True).tz_localize(None)


class _Opaque:
    """Keeps Dask from searching our dataclasses for its own objects."""

    def __init__(self, judge: Judge, partition: Partition) -> None:
        self.judge, self.partition = judge, partition


def _one_series(part: _Opaque, name: str) -> np.ndarray:
    return getattr(next(in_parallel(lambda partition: part.judge(partition.load()), [part.partition])), name)
