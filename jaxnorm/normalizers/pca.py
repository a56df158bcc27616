"""Principal component analysis removes what the points share, and needs no drivers."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array, Arrays, Block, Design, Fit
from jaxnorm.core.linalg import gram, invert, multiply
from jaxnorm.errors import InputError
from jaxnorm.noise.spikes import spikes_in
from jaxnorm.normalizers.base import BlockNormalizer, Units
from jaxnorm.normalizers.factors import learn_factors, principal_axes, robust_scores

PAPER_SETTINGS: dict[str, Any] = {"variance": 0.9, "leave_out": False, "trend": False}

REFERENCE_POINTS = 2048
# The variance of a trend, over what white noise would give: for autocorrelation and errors in the loadings.
TREND_ERROR = 4.0


@dataclass(frozen=True, kw_only=True)
class PCA(BlockNormalizer):
    """Fit a low-rank model of the movement that points share. The environment is ignored.

    By default the rank is chosen on held-out epochs, points are weighted by their noise, and each is
    predicted from the others only, so that its own damage stays.

    Attributes:
        components: A fixed rank.
        variance: Keep the fewest components whose share of the variance exceeds this.
        leave_out: False gives the textbook projection E = Y - U U'Y of the unscaled covariance, which
            takes part of a point's damage with it.
        fewest_points: With fewer usable points than this, remove nothing.

    Example:
        >>> PCA().fit(displacement).normalize(displacement)
    """

    components: int | None = None
    variance: float | None = None
    leave_out: bool = True
    fewest_points: int = 2

    needs_drivers: ClassVar[bool] = False
    uses_drivers: ClassVar[bool] = False
    uses_neighbours: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.components is not None and (self.variance is not None or self.components < 0):
            raise InputError("Give PCA either a variance share or a number of components, zero or more.")
        if self.variance is not None and not 0 < self.variance < 1:
            raise InputError(f"PCA's variance is a share between 0 and 1, not {self.variance}.")

    def reference_size(self) -> int | None:
        return REFERENCE_POINTS if self.leave_out else None

    def learn(self, design: Design, reference: Block | None) -> Arrays:
        assert reference is not None
        epochs, points = reference.y.shape
        line = _line(design, self.trend)
        steady, y = _without_line(line, reference.y - self._spikes(reference), reference.mask)
        shared = {"steady": steady, "_line": line, "mean_time": design.time.mean()}
        shared["leverage"] = self.trend / (epochs * design.time.var())
        unscaled = (
            None if self.leave_out and self.variance is None else np.asarray(y) * np.asarray(reference.scale)
        )
        rank = 0 if points < self.fewest_points else self.components
        if rank is None and self.variance is not None:
            squares = np.asarray(principal_axes(unscaled, 1)[1])
            rank = int((np.cumsum(squares) <= self.variance * squares.sum()).sum()) + 1
        rank = rank if rank is None else min(rank, points, epochs)
        if self.leave_out or not rank:
            noise, loadings = learn_factors(y, reference.mask, rank)
            rank = loadings.shape[1]
        if rank and not self.leave_out:
            noise = 1 / np.asarray(reference.scale)
            loadings = _projection(unscaled, np.asarray(reference.mask), rank) * noise[:, None]
        return shared | {"noise": noise, "loadings": loadings}

    def sense(self, shared: Arrays, design: Design, reference: Block | None) -> Any:
        if shared["loadings"].shape[1] == 0:
            return None
        model = {name: shared[name] for name in ("steady", "mean_time", "leverage", "noise", "loadings")}
        return _sense(model, design.time, reference, self.leave_out)

    def fit_block(self, shared: Arrays, design: Design, block: Block) -> Fit:
        return _regress(self, shared, design, block, self._spikes(block))

    def predict_block(self, shared: Arrays, state: Arrays, design: Design, block: Block) -> Array:
        if design.signal is None:
            return jnp.zeros_like(block.y)
        common = design.signal["scores"] @ state["loadings"]
        if not self.leave_out:
            return common
        return jnp.where(block.slot >= 0, design.signal["from_others"][:, block.slot], common)

    def describe(self, shared: Arrays, state: Arrays, units: Units) -> dict[str, Any]:
        return {"components": np.full(len(state["scale"]), shared["loadings"].shape[1])}

    def _spikes(self, block: Block) -> np.ndarray:
        """Return what is taken from the values before fitting. The textbook projection takes nothing."""
        if not self.leave_out:
            return np.zeros(())
        y = np.asarray(block.y)
        return spikes_in(y if block.complete else np.where(np.asarray(block.mask) > 0, y, np.nan))


def _line(design: Design, trend: bool) -> np.ndarray:
    """Return the level and the trend, then an annual cycle that keeps the seasons out of the trend."""
    time = design.time - design.time.mean()
    columns = [np.ones_like(time), time * trend]
    return np.column_stack([*columns, design.season * (trend and np.ptp(time) > 0.9)])


@jax.jit
def _without_line(line: Array, y: Array, mask: Array) -> tuple[Array, Array]:
    """Return each point's (level, slope), and what is left without them."""
    slope = multiply(_inverse_gram(line, mask), line.T @ y)[1]
    y = (y - line[:, 1:2] * slope) * mask
    level = y.sum(0) / mask.sum(0)
    return jnp.stack([level, slope]), (y - level) * mask


def _inverse_gram(features: Array, mask: Array) -> Array:
    return invert(gram(features, mask) + 1e-9 * jnp.eye(features.shape[1])[..., None])


def _projection(y: Array, mask: np.ndarray, rank: int) -> np.ndarray:
    """Return the principal axes, with any gaps filled in from them until they settle."""
    for _ in range(1 if mask.all() else 20):
        axes = np.asarray(principal_axes(y, rank)[0])
        y = y if mask.all() else np.where(mask > 0, y, y @ axes @ axes.T)
    return axes


@partial(jax.jit, static_argnames="leave_out")
def _sense(model: Arrays, time: Array, reference: Block, leave_out: bool) -> Arrays:
    level, slope = model["steady"]
    y = (reference.y - level - slope * (time - model["mean_time"])[:, None]) * reference.mask / model["noise"]
    loadings = model["loadings"] / model["noise"][:, None]
    if not leave_out:
        return {"scores": multiply(_inverse_gram(loadings, reference.mask.T), (y @ loadings).T).T}
    # The trends' errors grow with the distance from the fitted epochs, and must not pass for outliers.
    spread = jnp.sqrt(1 + TREND_ERROR * model["leverage"] * (time - model["mean_time"]) ** 2)[:, None]
    scores, from_others = robust_scores(y / spread, reference.mask, loadings)
    return {
        "scores": scores * spread,
        "from_others": from_others * spread * model["noise"],
    }


@partial(jax.jit, static_argnames="normalizer")
def _regress(normalizer: PCA, shared: Arrays, design: Design, block: Block, spikes: Array) -> Fit:
    steady, y = _without_line(shared["_line"], block.y - spikes, block.mask)
    if design.signal is None:
        return Fit({}, steady[1], y + spikes)
    # The level and the trend are fitted again with the loadings, or gaps would leave shared movement in them.
    features = jnp.concatenate([shared["_line"][:, :2], design.signal["scores"]], axis=1)
    inverse = _inverse_gram(features, block.mask)
    sampled = block.slot >= 0
    solution = multiply(inverse, features.T @ y)
    state = {"loadings": jnp.where(sampled, shared["loadings"][block.slot].T, solution[2:])}
    left = (y - normalizer.predict_block(shared, state, design, block)) * block.mask
    line = features[:, :2]
    rest = multiply(_inverse_gram(line, block.mask), line.T @ left)
    leverage = jnp.tensordot(features[:, :, None] * features[:, None], inverse)
    return Fit(state, steady[1] + rest[1], (left - line @ rest) / jnp.maximum(1 - leverage, 0.05) + spikes)
