"""A deep autoencoder: remove what the points share, also where it is not linear."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxnorm.core.blocks import to_numpy
from jaxnorm.errors import InputError
from jaxnorm.normalizers.base import BlockNormalizer, Units
from jaxnorm.normalizers.dae_training import fold_numbers, rescored, train_folds, train_grid
from jaxnorm.normalizers.fitted import Fitted
from jaxnorm.normalizers.pca import PCA
from jaxnorm.numerics.arrays import Array, Arrays, Block, Design, Fit
from jaxnorm.numerics.autoencoder import LAYERS, Examples, reconstruct
from jaxnorm.numerics.factors import OUTLYING, robust_scores
from jaxnorm.numerics.folds import FOLDS
from jaxnorm.numerics.linalg import gram, invert, multiply

PAPER_SETTINGS: dict[str, Any] = {"leave_out": False, "trend": False}

REFERENCE_POINTS = 1024
# Up to this many points each have an input and a view of their own. More go in as principal scores.
CHANNELS = 16
MOST_SCORED = 16  # points in each view
LONGER = 4  # times the grid's steps, for the networks that are kept
# A wider code has to lower the held-out squared error by this share.
WORTHWHILE = 0.03


class FittedDAE(Fitted):
    """A fitted `DAE`."""

    def error_surface(self) -> pd.DataFrame:
        """The RMSE that the widths were chosen on, with mapping widths as index and code widths as columns."""
        settings: Any = self.labels.normalizer
        return pd.DataFrame(
            self.stages[0].shared.get("surface", np.nan),
            pd.Index(settings.mapping_widths, name="mapping_width"),
            pd.Index(settings.code_widths, name="code_width"),
            copy=True,
        )


@dataclass(frozen=True, kw_only=True)
class DAE(BlockNormalizer):
    """Autoencoder with mapping, code and de-mapping layers. The environment is ignored.

    A network is trained for every pair of widths. By default each point is reconstructed from the others
    only, so that its own damage stays, and the widths are those that do this best on held-out epochs.
    Kramer, AIChE Journal 1991, 37, 233.

    Attributes:
        mapping_widths: Of the mapping and de-mapping layers, to choose among.
        code_widths: Of the code layer.
        leave_out: False gives the published procedure: a random 80/10/10 split, and the network with the
            least reconstruction error. It learns to copy its input, and so removes damage too.
        steps: The most training steps for the grid.
        seed: Of the initial weights, the batches and the split.

    Example:
        >>> model = DAE().fit(displacement)
        >>> model.normalize(displacement), model.error_surface()
    """

    mapping_widths: tuple[int, ...] = tuple(range(1, 21))
    code_widths: tuple[int, ...] = tuple(range(1, 11))
    leave_out: bool = True
    steps: int = 400
    seed: int = 0

    needs_drivers: ClassVar[bool] = False
    uses_drivers: ClassVar[bool] = False
    uses_neighbours: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name in ("mapping_widths", "code_widths"):
            widths = np.unique(getattr(self, name))
            if widths.dtype.kind not in "iu" or not len(widths) or widths[0] < 1:
                raise InputError(f"DAE's {name} must be whole numbers from 1, not {getattr(self, name)!r}.")
            object.__setattr__(self, name, tuple(widths.tolist()))  # hashable, as `jit` needs
        if self.steps < 1:
            raise InputError(f"DAE needs at least one training step, not {self.steps}.")

    def fitted_type(self) -> type[Fitted]:
        return FittedDAE

    def reference_size(self) -> int | None:
        return REFERENCE_POINTS if self.leave_out else None

    def fewest_epochs(self, drivers: int) -> int:
        return 2 * FOLDS

    def learn(self, design: Design, reference: Block | None) -> Arrays:
        assert reference is not None
        epochs, points = reference.y.shape
        linear = to_numpy(PCA(trend=self.trend).learn(design, reference))
        front = {name: linear[name] for name in ("steady", "mean_time", "noise")}
        y = np.asarray(_detrended(front, design.time, reference))
        front |= _channels(y, linear, direct=points <= CHANNELS or not self.leave_out)
        inputs = np.asarray(_views(front, design.time, reference, self.leave_out))
        examples = self._examples(front, inputs, y, reference)
        held, unused = fold_numbers(epochs) == FOLDS - 1, np.zeros(epochs, bool)
        if not self.leave_out:
            order, tenth = np.random.default_rng(self.seed).permutation(epochs), round(epochs / 10)
            held, unused = order < tenth, order >= epochs - tenth
        grid = train_grid(
            examples, self.mapping_widths, self.code_widths, held, unused, self.steps, self.seed
        )
        grid = grid if self.leave_out else rescored(grid, examples, ~unused)
        chosen = int(np.argmin(grid.errors * (1 + WORTHWHILE * self.leave_out) ** grid.widths[:, 1]))
        folds = train_folds(examples, grid, chosen, self.steps * (LONGER if self.leave_out else 1), self.seed)
        networks = folds if self.leave_out else {name: a[[chosen]] for name, a in grid.networks.items()}
        return (
            front
            | networks
            | {
                "widths": grid.widths[chosen],
                "surface": np.sqrt(grid.errors, dtype=float).reshape(len(self.mapping_widths), -1)
                * np.sqrt(np.mean(np.square(reference.scale))),
                "_heldout": _outputs(folds, front["decoder"], inputs, np.eye(FOLDS)[:, fold_numbers(epochs)])[
                    "points"
                ],
            }
        )

    def sense(self, shared: Arrays, design: Design, reference: Block | None) -> Any:
        front = {name: shared[name] for name in ("steady", "mean_time", "noise", "loadings", "encoder")}
        networks = {name: array for name, array in shared.items() if name.startswith(LAYERS)}
        shares = np.full((len(shared["code_bias"]), 1), 1 / len(shared["code_bias"]))
        return _outputs(
            networks, shared["decoder"], _views(front, design.time, reference, self.leave_out), shares
        )

    def fit_block(self, shared: Arrays, design: Design, block: Block) -> Fit:
        return _regress(shared["_heldout"], design, block, self.trend)

    def predict_block(self, shared: Arrays, state: Arrays, design: Design, block: Block) -> Array:
        regressed = state["level"] + design.signal["channels"] @ state["loadings"]
        return jnp.where(block.slot >= 0, design.signal["points"][:, block.slot], regressed)

    def describe(self, shared: Arrays, state: Arrays, units: Units) -> dict[str, Any]:
        mapping, code = np.tile(shared["widths"], (len(state["scale"]), 1)).T
        return {"mapping_width": mapping, "code_width": code}

    def _examples(self, front: Arrays, inputs: np.ndarray, y: np.ndarray, reference: Block) -> Examples:
        views, points = len(inputs), y.shape[1]
        mask = np.broadcast_to(reference.mask, y.shape)
        if inputs.shape[-1] == points:
            targets, weights = y @ front["encoder"], mask
        else:
            targets, weights = inputs.mean(0), np.ones(inputs.shape[1:])
        # Points count equally, except that the published error is in the data's own units.
        scale = np.ones(points) if self.leave_out else np.asarray(reference.scale)
        scale = scale / np.sqrt(np.mean(scale**2))
        scored = np.arange(views * (min(points // views, MOST_SCORED) if self.leave_out else points))
        scored = scored.reshape(-1, views).T
        values, observed = ((a[:, scored]).transpose(1, 0, 2) for a in (y * scale, mask))
        examples = Examples(inputs, targets, weights, (front["decoder"] * scale).T[scored], values, observed)
        return jax.device_put(jax.tree.map(np.float32, examples))


def _channels(y: np.ndarray, linear: Arrays, direct: bool) -> Arrays:
    """Matrices from points to a network's channels and back, and the loadings that fill in hidden points."""
    points, rank = linear["loadings"].shape
    # The same shapes for any rank, so that nothing is compiled again.
    loadings = np.pad(linear["loadings"], ((0, 0), (0, max(min(CHANNELS, points // 2), rank, 1) - rank)))
    if direct:
        spread = np.sqrt(np.mean(y**2, 0) + 1e-20)
        return {"loadings": loadings, "encoder": np.diag(1 / spread), "decoder": np.diag(spread)}
    noise = linear["noise"][:, None]
    lengths = np.linalg.norm(loadings / noise, axis=0)
    axes = loadings / noise / np.maximum(lengths, 1e-20) * np.where(loadings[0] < 0, -1, 1)
    spread = np.sqrt((lengths**2).sum() / max(rank, 4) + 1e-20)
    return {"loadings": loadings, "encoder": axes / noise / spread, "decoder": (axes * noise * spread).T}


@jax.jit
def _detrended(front: Arrays, time: Array, reference: Block) -> Array:
    level, slope = front["steady"]
    return (reference.y - level - slope * (time - front["mean_time"])[:, None]) * reference.mask


@partial(jax.jit, static_argnames="leave_out")
def _views(front: Arrays, time: Array, reference: Block, leave_out: bool) -> Array:
    """(views, epochs, channels) inputs. View v knows nothing of the points v, v + views, and so on.

    Hidden points and gaps are filled in from the others, and so is a point that disagrees with them, or its
    damage would spread.
    """
    noise, points = front["noise"], len(front["noise"])
    y, loadings = _detrended(front, time, reference) / noise, front["loadings"] / noise[:, None]
    views = min(points, CHANNELS) if leave_out else 1

    def view(number: Array) -> Array:
        mask = jnp.broadcast_to(
            reference.mask * ((jnp.arange(points) % views != number) | (not leave_out)), y.shape
        )
        common = robust_scores(y * mask, mask, loadings)[0] @ loadings.T
        trust = jnp.clip(3 - jnp.abs(y - common) / (0.7 * OUTLYING), 0, 1) if leave_out else 1
        return ((common + mask * trust * (y - common)) * noise) @ front["encoder"]

    return jax.lax.map(view, jnp.arange(views))


@jax.jit
def _outputs(networks: Arrays, decoder: Array, inputs: Array, shares: Array) -> Arrays:
    """The networks' outputs, averaged with (networks, epochs) shares: each point's, and the channels'."""
    views, epochs, channels = inputs.shape

    def add(total: Arrays, view: tuple[Array, Array]) -> tuple[Arrays, None]:
        number, x = view
        output = (jax.vmap(reconstruct, (0, None))(networks, x.T) * shares[:, None]).sum(0).T
        points = jnp.where(jnp.arange(decoder.shape[1]) % views == number, output @ decoder, total["points"])
        return {"points": points, "channels": total["channels"] + output[:, :CHANNELS] / views}, None

    start = {
        "points": jnp.zeros((epochs, decoder.shape[1])),
        "channels": jnp.zeros((epochs, min(channels, CHANNELS))),
    }
    return jax.lax.scan(add, start, (jnp.arange(views), inputs))[0]


@partial(jax.jit, static_argnames="trend")
def _regress(heldout: Array, design: Design, block: Block, trend: bool) -> Fit:
    """Sampled points have their own outputs. The others are regressed on the network's channels."""
    time = design.time - design.time.mean()
    features = jnp.column_stack([jnp.ones_like(time), time * trend, design.signal["channels"]])
    ridge = jnp.where(jnp.arange(features.shape[1]) < 2, 1e-9, 1e-3)
    grams = gram(features, block.mask) + jnp.diag(ridge)[..., None]
    inverse, sampled, line = invert(grams), block.slot >= 0, features[:, :2]
    solution = multiply(inverse, features.T @ block.y)
    leverage = jnp.tensordot(features[:, :, None] * features[:, None], inverse)
    left = (block.y - design.signal["points"][:, block.slot]) * block.mask
    steady = multiply(invert(grams[:2, :2]), line.T @ left) * trend
    residuals = jnp.where(
        sampled,
        block.y - heldout[:, block.slot] - line @ steady,
        (block.y - features @ solution) / jnp.maximum(1 - leverage, 0.05),
    )
    state = {"level": solution[0], "loadings": solution[2:]}
    return Fit(state, jnp.where(sampled, steady[1], solution[1]), residuals)
