"""Read the model files of format 1, which jaxnorm 0.1 wrote.

They name Python classes and their fields. Here each such object is read as a dict of its fields, with its
name under "class", so none of those classes has to exist.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnorm.storage.archive import Archive, StoredPart, reporting_damage
from jaxnorm.storage.packing import unpack

# For each method, the arrays that format 2 names otherwise, whether shared or a point's own.
RENAMED = {
    "auto": {"freedom": "degrees_of_freedom"},
    "gpr": {"knots": "inducing_points"},
    "linear": {"freedom": "degrees_of_freedom"},
}
LABELS = ("points", "drivers", "named_points", "named_drivers", "origin", "timed", "history")


class SavedPoints(NamedTuple):
    """These are the measurements in one part of an analysis."""

    ids: pd.Index
    attributes: pd.DataFrame  # indexed by the ids
    values: np.ndarray  # (epochs, points) with NaN in gaps
    correlations: tuple[str, ...]  # the names of the coefficients that were computed


@dataclass(frozen=True)
class SavedPart:
    """A part of an analysis stays in the file until it is read."""

    stored: StoredPart

    def read(self) -> SavedPoints:
        """Read the part's measurements."""
        with reporting_damage(self.stored.path):
            points = _unpack(self.stored.packed())
            correlations = tuple(points["correlations"])
            return SavedPoints(points["ids"], points["attributes"], points["values"], correlations)


@dataclass(frozen=True, eq=False)
class SavedAnalysis:
    """This holds every measurement and setting of an analysis. What was fitted to them is left behind.

    Attributes:
        epochs: Every epoch that the analysis has seen.
        fitted: How many of the first epochs it was fitted to.
        searched: Whether those were searched for changes, rather than taken as healthy.
        environment: Every reading of the drivers that it has seen, if there are drivers.
        layout: The fields of the input's `Layout`.
        false_alarm_rate: The chance that a healthy point alarms in a year.
        interval: The time between the rows of a record that came without dates.
        reading: The command's options for reading files.
        normalizer: Its `method` and `settings`, as `normalizer_from_mapping` takes them.
        parts: The points, in their order.
    """

    epochs: pd.DatetimeIndex
    fitted: int
    searched: bool
    environment: pd.DataFrame | None
    layout: dict[str, Any]
    false_alarm_rate: float
    interval: pd.Timedelta | None
    reading: dict[str, Any]
    normalizer: dict[str, Any]
    parts: tuple[SavedPart, ...]


def read_analysis(archive: Archive) -> SavedAnalysis:
    """Read what it takes to run a saved analysis again."""
    with reporting_damage(archive.path):
        model = _unpack(archive.packed)
        timeline = model["timeline"]
        return SavedAnalysis(
            epochs=timeline["epochs"],
            fitted=timeline["fitted"],
            searched=timeline["searched"],
            environment=timeline["environment"],
            layout=_fields(model["layout"]),
            false_alarm_rate=model["false_alarm_rate"],
            interval=model["interval"],
            reading=model["reading"],
            normalizer=_normalizer(model["baseline"]["normalizer"]),
            parts=tuple(map(SavedPart, archive.parts)),
        )


def read_normalizer(archive: Archive) -> dict[str, Any]:
    """Read a fitted normalizer as the mapping that format 2 holds."""
    with reporting_damage(archive.path):
        (stages, states, sample, time, lags), labels = _unpack(archive.packed)
        normalizer = _normalizer(labels["normalizer"])
        names = RENAMED.get(normalizer["method"], {})
        stages = [_stage(stage, names) for stage in stages]
        states = [_renamed(state, names) for state in states]
        if normalizer["method"] == "auto" and "unfit" not in stages[0]["shared"]:
            states[0] = _auto_state(stages[0]["shared"], states[0], len(labels["drivers"]), 1 + len(lags))
            stages[0]["shared"] = _auto_terms(stages[0]["shared"])
        if normalizer["method"] == "linear" and "errors" in states[0]:
            # Format 1 also held the level's error, and one number of degrees of freedom for all estimates.
            errors, degrees = states[0]["errors"][1:], states[0]["degrees_of_freedom"]
            states[0] |= {"errors": errors, "degrees_of_freedom": np.tile(degrees, (len(errors), 1))}
        return {
            **normalizer,
            **{name: labels[name] for name in LABELS},
            "stages": tuple(stages),
            "states": tuple(states),
            "sample": sample,
            "time": time,
            "lags": lags,
        }


def _auto_terms(shared: Mapping[str, Any]) -> dict[str, Any]:
    """Convert Auto's terms. Each was straight or bent, and its lag started from the first reading."""
    bent = np.asarray(shared["bent"], float)
    terms = {"source": shared["source"], "knot": shared["knot"], "straight": 1 - bent, "bent": bent}
    return terms | {"basis": np.eye(len(bent)), "anchored": np.zeros(())}


def _auto_state(
    shared: Mapping[str, Any], state: Mapping[str, Any], drivers: int, lags: int
) -> dict[str, Any]:
    """Replace each point's choice from a shortlist of models by what the chosen model needs.

    The shortlist's `members` number the level, the trend and then the terms. The last term is padding.
    """
    source, bent = shared["source"], shared["bent"] > 0
    chosen = (shared["members"][2:, :, None] == 2 + np.arange(len(source))).any(0).T[:, state["choice"]]
    chosen[-1] = False
    # Only a model without drivers had seasonal terms.
    parts = np.vstack(
        [source // lags == np.arange(drivers)[:, None], np.full(len(source), drivers == 0), bent]
    )
    slopes = np.abs(state["coefficients"][2:] * shared["slopes"][2:, None]) * chosen
    kept = {name: array for name, array in state.items() if name != "choice"}
    return kept | {
        "needed": parts @ chosen,
        "lag_slopes": (source % lags == np.arange(lags)[:, None]) @ slopes,
    }


def _unpack(data: bytes) -> Any:
    return unpack(data, {"class": lambda name, fields: {"class": name, **fields}})


def _fields(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in saved.items() if name != "class"}


def _normalizer(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {"method": saved["class"].lower(), "settings": _fields(saved)}


def _stage(saved: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    kept = {name: saved[name] for name in ("dated", "center", "scale", "reference")}
    return kept | {"shared": _renamed(saved["shared"], names)}


def _renamed(arrays: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(name, name): array for name, array in arrays.items()}
