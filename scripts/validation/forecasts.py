"""The RMS error of forecasts on real records, over that of a ridge regression with lags and harmonics."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale as standardized

import jaxnorm as jn

from .common import YEAR, Line
from .records import DATA

HALF_LIVES = ("1D", "7D", "30D", "90D")
DAM_BASELINES = [f"{year}-12-31" for year in range(2004, 2011)]
HYDRO_BASELINES = {
    1: ["2013-06-30", "2014-06-30"],
    4: ["2014-12-31", "2016-12-31", "2018-12-31"],
    5: ["2013-03-31", "2015-03-31", "2017-03-31"],
    10: ["2018-06-30", "2019-09-30"],
}

# A name, the readings, their temperature and water level, the ends of baselines, and the years to forecast.
Case = tuple[str, pd.Series, pd.DataFrame | None, list[str], int]


def cases() -> Iterator[Case]:
    """The dam, and four instruments in a hydroelectric dam, one of them without drivers."""
    drivers = _table("dam/environment.csv")[["Tb", "Water_Level"]]
    yield "Dam", _table("dam/pendulum.csv").iloc[:, 0], drivers, DAM_BASELINES, 3
    for number, baselines in HYDRO_BASELINES.items():
        table, drivers = _table(f"hydro/test_{number}_data.csv"), None
        if table.shape[1] > 1:
            # The columns are the reading, the water level, and the lowest and highest temperature.
            drivers = pd.DataFrame({"temperature": table.iloc[:, 2:].mean(axis=1), "level": table.iloc[:, 1]})
        yield f"Hydro {number}", table.iloc[:, 0], drivers, baselines, 2


def ridge_errors(readings: pd.Series, drivers: pd.DataFrame | None, until: str) -> pd.Series:
    """Fit a trend, two harmonics, the drivers' running means and a cubic in the water level."""
    years = np.asarray((readings.index - readings.index[0]) / YEAR)
    terms = [years, *(wave(2 * np.pi * k * years) for k in (1, 2) for wave in (np.sin, np.cos))]
    if drivers is not None:
        for half_life in HALF_LIVES:
            means = drivers.ewm(halflife=half_life, times=drivers.index).mean()
            terms += list(means.reindex(readings.index, method="nearest").to_numpy().T)
        level = standardized(drivers.iloc[:, 1].dropna().reindex(readings.index, method="nearest"))
        terms += [level**2, level**3]
    features, fitted = standardized(np.column_stack(terms)), readings.index <= until
    ridge = RidgeCV(np.logspace(-3, 2, 10)).fit(features[fitted], readings[fitted])
    return readings - ridge.predict(features)


def run(scale: float) -> Iterator[Line]:
    ratios = []
    for name, readings, drivers, baselines, years in cases():
        readings, own = readings.dropna(), []
        for until in baselines:
            ours = jn.analyze(readings, drivers, baseline_until=until).residuals
            errors = pd.concat([ours, ridge_errors(readings, drivers, until)], axis=1).dropna()
            ahead = (errors.index - pd.Timestamp(until)) / YEAR
            squares = (errors[(ahead > 0) & (ahead <= years)] ** 2).mean()
            own.append(np.sqrt(squares.iloc[0] / squares.iloc[1]))
        ratios += own
        yield (
            f"{name}, {years} years after baselines that end from {baselines[0]} to {baselines[-1]}",
            f"{_geometric_mean(own):.2f} ({', '.join(f'{ratio:.2f}' for ratio in own)})",
            "none set",
        )
    yield f"Geometric mean of all {len(ratios)}", f"{_geometric_mean(ratios):.2f}", "at most 1"


def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / name, index_col=0, parse_dates=True)


def _geometric_mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))
