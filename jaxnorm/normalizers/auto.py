"""The default model: a regression that picks its own terms, then what the points still share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxnorm.core.arrays import Array, Arrays, Block, Design, Fit
from jaxnorm.normalizers.base import BlockNormalizer, Units
from jaxnorm.normalizers.estimates import with_interval
from jaxnorm.normalizers.pca import PCA, REFERENCE_POINTS
from jaxnorm.normalizers.shortlist import CHARGE, SHORTLIST, Search, Shortlist, cost, ridge
from jaxnorm.numerics.intervals import correlated_grams
from jaxnorm.numerics.response import BEND_WIDTH, average_candidates, terms

# The search for terms sees at most this much of the record.
SEARCH_POINTS = 192
SEARCH_EPOCHS = 6000


@dataclass(frozen=True, kw_only=True)
class Response(BlockNormalizer):
    """Each point's response to the drivers: straight or bent, prompt or lagged; annual without drivers.

    A search over a sample of points makes a shortlist of models. Each point then averages over them by
    how common they are and how well they predict its own held-out blocks of time.
    """

    needs_drivers: ClassVar[bool] = False
    uses_lags: ClassVar[bool] = True

    def reference_size(self) -> int | None:
        return SEARCH_POINTS

    def fewest_epochs(self, drivers: int) -> int:
        return 8

    def learn(self, design: Design, reference: Block | None) -> Arrays:
        assert reference is not None
        time, lags = design.time, 1 + design.lagged.shape[2]
        line = np.column_stack([np.ones_like(time), (time - time.mean()) / time.std() * self.trend])
        sources, rows = _sources(design, np), slice(None, None, -(-len(time) // SEARCH_EPOCHS))
        search = Search(line[rows], sources[rows], lags)
        y, mask = np.asarray(reference.y)[rows], reference.mask[rows]
        candidates, shares, noise, trust = search.run(y, mask) if design.drivers.shape[1] else _annual(design)
        chosen = sorted({term for candidate in candidates for term in candidate})
        table = search.table(chosen)
        # Spare columns of zeros round the shapes up, so that fewer of them are compiled.
        spare = 8 - (len(chosen) + 2) % 8
        features = np.column_stack([line, terms(sources, **table), np.zeros((len(time), spare))])
        members = np.full((2 + 2 * -(-max(map(len, candidates)) // 2), SHORTLIST), features.shape[1] - 1)
        members[:2] = [[0], [1]]
        for place, candidate in enumerate(candidates):
            members[2 : 2 + len(candidate), place] = [2 + chosen.index(term) for term in sorted(candidate)]
        distance = sources[:, table["source"]] - table["knot"]
        slope = np.where(table["bent"], (distance / np.hypot(distance, BEND_WIDTH)).mean(0), 1)
        contrasts = np.zeros((features.shape[1], 2))
        contrasts[2 : 2 + len(chosen), 0] = slope * (table["source"] < lags) * (design.drivers.shape[1] > 0)
        contrasts[1, 1] = 1 / time.std()
        log_prior = np.log(shares + 1e-12) - CHARGE * np.array([cost(candidate) for candidate in candidates])
        log_prior = np.pad(log_prior, (0, SHORTLIST - len(shares)), constant_values=-1e9)
        return {name: np.pad(column, (0, spare)) for name, column in table.items()} | {
            "members": members,
            "slopes": contrasts[:, 0],
            "_members": members,
            "_features": features,
            "_grams": correlated_grams(features),
            "_contrasts": contrasts,
            "_ridge": ridge(noise, np.pad(table["bent"], (0, spare))),
            "_roomy": 1.0 * (np.arange(SHORTLIST) == len(candidates) - 1),
            "_trust": trust,
            "_log_prior": log_prior,
        }

    def fit_block(self, shared: Arrays, design: Design, block: Block) -> Fit:
        return average_candidates(shared, block)

    def predict_block(self, shared: Arrays, state: Arrays, design: Design, block: Block) -> Array:
        features = terms(_sources(design, jnp), shared["source"], shared["knot"], shared["bent"])
        return state["coefficients"][0] + features @ state["coefficients"][2:]

    def describe(self, shared: Arrays, state: Arrays, units: Units) -> dict[str, Any]:
        values, errors = state["estimates"] * state["scale"], state["errors"] * state["scale"]
        columns: dict[str, Any] = {}
        if len(units.names):
            thermal = values[0] / units.scale[0], errors[0] / units.scale[0], state["freedom"]
            columns |= with_interval("thermal_coefficient", *thermal)
        if self.trend:
            columns |= with_interval("velocity", values[1], errors[1], state["freedom"])
        choices = pd.DataFrame([_in_words(shared, members, units) for members in shared["members"].T])
        for name, column in choices.items():
            columns[str(name)] = pd.Categorical(column)[state["choice"]]
        return columns | {"lag_days": _mean_lag(shared, state, units)}


@dataclass(frozen=True, kw_only=True)
class Auto(BlockNormalizer):
    """The default: `Response`, then `PCA` of what is left, if there are four points or more.

    `summary()` says what was chosen for each point: `response`, `drivers`, `lag_days`, `components`.

    Example:
        >>> Auto().fit(displacement, environment).summary()[["response", "lag_days"]]
    """

    needs_drivers: ClassVar[bool] = False
    uses_lags: ClassVar[bool] = True
    uses_neighbours: ClassVar[bool] = True

    def reference_size(self) -> int | None:
        return REFERENCE_POINTS

    def stages(self) -> tuple[BlockNormalizer, ...]:
        settings: dict[str, Any] = {"trend": self.trend, "block_size": self.block_size}
        return Response(**settings), PCA(fewest_points=4, **settings)


def extrapolated(shared: Arrays, state: Arrays, design: Design, fitted: int) -> np.ndarray:
    """(epochs or 1, points) how much of the response rests on drivers beyond the range of the first `fitted`
    epochs, in the points' own units. Lags count: the heat that has soaked in may be new, if not the air."""
    if "source" in shared:
        used = _sources(design, np)[:, shared["source"]]
        beyond = np.maximum(used - used[:fitted].max(0), used[:fitted].min(0) - used).clip(0)
        if beyond.any():
            return np.sqrt(beyond**2 @ (state["coefficients"][2:] * state["scale"]) ** 2)
    return np.zeros((1, len(state["scale"])))


def _sources(design: Design, xp: Any) -> Array:
    """Each driver at each lag; without drivers, the annual cycle."""
    if design.drivers.shape[1] == 0:
        return design.season if design.season.shape[1] else xp.zeros((len(design.time), 1))
    return xp.concatenate([design.drivers[..., None], design.lagged], axis=2).reshape(len(design.time), -1)


def _annual(design: Design) -> Shortlist:
    """Less than a year of record cannot tell an annual cycle from a trend."""
    if design.season.shape[1] == 0 or np.ptp(design.time) < 0.9:
        return Shortlist([frozenset()], np.ones(1))
    return Shortlist([frozenset(), frozenset({(0, 0), (1, 0)})], np.full(2, 0.5))


def _in_words(shared: Arrays, members: np.ndarray, units: Units) -> dict[str, str]:
    used = members[(members >= 2) & (members <= len(shared["source"]))] - 2
    if not len(used) or not len(units.names):
        return {"response": "annual" if len(used) else "none", "drivers": ""}
    drivers = np.unique(shared["source"][used] // (1 + len(units.lags)))
    return {
        "response": "curved" if shared["bent"][used].any() else "linear",
        "drivers": ", ".join(units.names[number] for number in drivers),
    }


def _mean_lag(shared: Arrays, state: Arrays, units: Units) -> np.ndarray:
    """The time constants of the chosen model's temperatures, weighted by their slopes."""
    members = shared["members"][2:, state["choice"]]
    weights = np.abs(np.take_along_axis(state["coefficients"], members, 0) * shared["slopes"][members])
    days = np.append(0, units.lags)[shared["source"] % (1 + len(units.lags))] * (365.25 if units.dated else 1)
    return ((weights * days[members - 2]).sum(0) / np.where(weights.any(0), weights.sum(0), np.nan)).round(2)
