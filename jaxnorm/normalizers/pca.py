"""Principal components: remove what the points share, with no need for drivers."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array, Arrays, Block, Design, Fit
from jaxnorm.core.linalg import gram, invert, multiply
from jaxnorm.errors import InputError
from jaxnorm.normalizers.base import BlockNormalizer, Units
from jaxnorm.numerics.factors import principal_axes, rank_errors, refine, robust_scores
from jaxnorm.numerics.spikes import despiked

PAPER_SETTINGS: dict[str, Any] = {"variance": 0.9, "leave_out": False, "trend": False}

REFERENCE_POINTS = 2048
# Among more points than this, the loss of some hardly matters.
FEW_POINTS = 500
# The variance of a trend, over what white noise would give: for autocorrelation and errors in the loadings.
TREND_ERROR = 4.0
HIGHEST_RANK = 16
# A further component has to lower the held-out squared error by this share.
WORTHWHILE = 0.02


@dataclass(frozen=True, kw_only=True)
class PCA(BlockNormalizer):
    """Low-rank model of the movement that points share. The environment is ignored.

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
        steady, y = _without_line(line, reference.y, reference.mask, self.leave_out)
        shared = {"steady": steady, "_line": line, "mean_time": design.time.mean()}
        shared["leverage"] = self.trend / (epochs * design.time.var())
        unscaled = (
            None if self.leave_out and self.variance is None else np.asarray(y) * np.asarray(reference.scale)
        )
        rank = 0 if points < self.fewest_points else self.components
        if rank is None and self.variance is not None:
            squares = np.asarray(principal_axes(unscaled, 1)[1])
            rank = int((np.cumsum(squares) <= self.variance * squares.sum()).sum()) + 1
        noise = np.sqrt(np.einsum("ep,ep->p", y, y) / epochs / 2 + 1e-20)
        if rank is None:
            most = max(1, min(HIGHEST_RANK, (points - 1) // 2, epochs // 6))
            y, noise, _ = _refined(y, reference, noise, most, most, rounds=3)
            errors = np.asarray(rank_errors(np.asarray(y) / noise, reference.mask, most))
            # Chance gains more on a short record, and among few points a change leaks more to neighbours.
            worthwhile = max(WORTHWHILE, 1.5 / epochs, 0.6 / points)
            rank = int(np.argmin(errors + worthwhile * np.arange(most + 1)))
        else:
            most = rank = min(rank, points, epochs)
        if rank == 0:
            loadings = np.zeros((points, 0))
        elif self.leave_out:
            _, noise, loadings = _refined(y, reference, noise, rank, most, rounds=12 if points < 100 else 3)
        else:
            noise = 1 / np.asarray(reference.scale)
            loadings = _projection(unscaled, np.asarray(reference.mask), rank) * noise[:, None]
        return shared | {"noise": noise, "loadings": loadings[:, :rank]}

    def sense(self, shared: Arrays, design: Design, reference: Block | None) -> Any:
        if shared["loadings"].shape[1] == 0:
            return None
        model = {name: shared[name] for name in ("steady", "mean_time", "leverage", "noise", "loadings")}
        return _sense(model, design.time, reference, self.leave_out)

    def fit_block(self, shared: Arrays, design: Design, block: Block) -> Fit:
        return _regress(self, shared, design, block)

    def predict_block(self, shared: Arrays, state: Arrays, design: Design, block: Block) -> Array:
        if design.signal is None:
            return jnp.zeros_like(block.y)
        common = design.signal["scores"] @ state["loadings"]
        if not self.leave_out:
            return common
        return jnp.where(block.slot >= 0, design.signal["from_others"][:, block.slot], common)

    def describe(self, shared: Arrays, state: Arrays, units: Units) -> dict[str, Any]:
        return {"components": np.full(len(state["scale"]), shared["loadings"].shape[1])}


def doubt(state: Arrays, signal: Arrays | None, fitted: int) -> np.ndarray:
    """(epochs, points) variance that predictions gain where fewer points than usual had a say, in the points'
    own units. `fitted` epochs define the usual."""
    if signal is None or signal["from_others"].shape[1] > FEW_POINTS:
        return np.zeros((1, len(state["scale"])))
    extra = signal["covariance"] - signal["covariance"][..., :fitted].mean(2, keepdims=True)
    loadings = state["loadings"] * state["scale"]
    return np.tensordot(extra, loadings[:, None] * loadings, axes=((0, 1), (0, 1))).clip(0)


def _line(design: Design, trend: bool) -> np.ndarray:
    """The level and the trend, then an annual cycle that keeps the seasons out of the trend."""
    time = design.time - design.time.mean()
    columns = [np.ones_like(time), time * trend]
    return np.column_stack([*columns, design.season * (trend and np.ptp(time) > 0.9)])


@partial(jax.jit, static_argnames="robust")
def _without_line(line: Array, y: Array, mask: Array, robust: bool) -> tuple[Array, Array]:
    """Each point's (level, slope), and what is left without them."""
    y = despiked(y, mask) if robust else y
    slope = multiply(_inverse_gram(line, mask), line.T @ y)[1]
    y = (y - line[:, 1:2] * slope) * mask
    level = y.sum(0) / mask.sum(0)
    return jnp.stack([level, slope]), (y - level) * mask


def _inverse_gram(features: Array, mask: Array) -> Array:
    return invert(gram(features, mask) + 1e-9 * jnp.eye(features.shape[1])[..., None])


def _refined(
    y: Array, reference: Block, noise: Array, rank: int, most: int, rounds: int
) -> tuple[Array, np.ndarray, np.ndarray]:
    for _ in range(rounds):
        y, noise, loadings = refine(y, reference.mask, noise, rank, most)
    return y, np.asarray(noise), np.asarray(loadings)


def _projection(y: Array, mask: np.ndarray, rank: int) -> np.ndarray:
    """The principal axes, with any gaps filled in from them until they settle."""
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
    scores, covariance, from_others = robust_scores(y / spread, reference.mask, loadings)
    return {
        "scores": scores * spread,
        "covariance": covariance,
        "from_others": from_others * spread * model["noise"],
    }


@partial(jax.jit, static_argnames="normalizer")
def _regress(normalizer: PCA, shared: Arrays, design: Design, block: Block) -> Fit:
    steady, y = _without_line(shared["_line"], block.y, block.mask, normalizer.leave_out)
    scored = y + steady[0] + shared["_line"][:, 1:2] * steady[1]
    if design.signal is None:
        return Fit({}, steady[1], y, scored)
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
    return Fit(state, steady[1] + rest[1], (left - line @ rest) / jnp.maximum(1 - leverage, 0.05), scored)
