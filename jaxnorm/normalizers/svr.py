"""Support vector regression on the drivers."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.status import Status
from jaxnorm.errors import InputError
from jaxnorm.normalizers.base import BlockNormalizer, Units
from jaxnorm.numerics.arrays import Array, Arrays, Block, Design, Fit
from jaxnorm.numerics.folds import FOLDS
from jaxnorm.numerics.landmarks import Kernel, expand
from jaxnorm.numerics.search import minimize
from jaxnorm.numerics.tube import Basis, Problem, middle_level, solve, validate

PAPER_SETTINGS: dict[str, Any] = {"search": "bayesian", "holdout": 0.2, "trend": False}

KERNELS = ("linear", "gaussian", "polynomial")
SCALES = (16.0, 4.0, 1.0)  # for each driver
DEGREES = (2, 3)
# Values of C, and of ε as a multiple of each point's noise.
SEARCHED = {
    "grid": ((1.0, 0.1, 10.0), (0.5,)),
    "bayesian": ((1.0, 0.03, 0.1, 0.3, 3.0, 10.0, 30.0, 100.0), (0.5, 0.1, 0.25, 1.0)),
}
# A curved kernel has to lower the held-out squared error by this many epochs' worth.
WORTHWHILE = 4.0
MOST_LANDMARKS = 1024
MOST_FEATURE_VALUES = 2**23


@dataclass(frozen=True, kw_only=True)
class SVR(BlockNormalizer):
    """ε-insensitive support vector regression: minimize |w|²/2 + C Σ max(0, |y - w'φ(x) - b - v t| - ε).

    Whatever is left at None is chosen for each point on held-out epochs. `C`, `epsilon` and `scale` refer to
    drivers and displacement with zero mean and unit population variance.
    Smola and Schölkopf, Statistics and Computing 2004, 14, 199.

    Attributes:
        kernel: "linear" x'z, "gaussian" exp(-|x - z|² / scale) or "polynomial" (x'z + 1)^degree.
        C: The weight of the errors.
        epsilon: The half-width of the tube in which errors cost nothing.
        scale: Of the Gaussian kernel.
        degree: Of the polynomial kernel; 3 if that kernel is asked for.
        search: "grid" tries a few candidates on all points; "bayesian" makes 30 trials in a larger set.
        holdout: Choose on this random share of the epochs, rather than on five blocks in time.
        seed: Of that split.
        max_iterations: A point that needs more gets the status `not_converged`.

    Example:
        >>> SVR().fit(displacement, environment).summary()[["kernel", "C", "support_vectors"]]
    """

    kernel: str | None = None
    C: float | None = None
    epsilon: float | None = None
    scale: float | None = None
    degree: int | None = None
    search: str = "grid"
    holdout: float | None = None
    seed: int = 0
    max_iterations: int = 50_000

    def __post_init__(self) -> None:
        rules = {
            "kernel": (lambda value: value in KERNELS, f"one of {', '.join(KERNELS)}"),
            "search": (lambda value: value in SEARCHED, f"one of {', '.join(SEARCHED)}"),
            "C": (lambda value: 0 < value < np.inf, "positive"),
            "scale": (lambda value: 0 < value < np.inf, "positive"),
            "epsilon": (lambda value: 0 <= value < np.inf, "zero or positive"),
            "degree": (lambda value: value in range(1, 11), "a whole number from 1 to 10"),
            "holdout": (lambda value: 0 < value <= 0.5, "a share of at most 0.5"),
            "max_iterations": (lambda value: value >= 1, "at least 1"),
        }
        for name, (allowed, wording) in rules.items():
            if (value := getattr(self, name)) is not None and not allowed(value):
                raise InputError(f"SVR's {name} must be {wording}, not {value!r}.")

    def kernels(self, drivers: int) -> list[Kernel]:
        """The kernels that points choose among, simplest first."""
        scales = [self.scale] if self.scale else [scale * drivers for scale in SCALES]
        degrees = [self.degree or 3] if self.degree or self.kernel else DEGREES
        every = [Kernel("linear"), *(Kernel("gaussian", scale) for scale in scales)]
        every += [Kernel("polynomial", degree) for degree in degrees]
        return [kernel for kernel in every if self.kernel in (None, kernel.name)]

    def learn(self, design: Design, reference: Block | None) -> Arrays:
        time, (epochs, drivers) = design.time, design.drivers.shape
        line = np.stack([np.ones(epochs), time - time.mean()][: 1 + self.trend], axis=1)
        most = min(epochs, MOST_LANDMARKS, max(32, _power_of_two(MOST_FEATURE_VALUES // epochs + 1) // 2))
        parts = [expand(kernel, design.drivers, line, most) for kernel in self.kernels(drivers)]
        size = min(most, max(32, _power_of_two(max(len(part["singular"]) for part in parts))))
        shapes = {"landmarks": (size, drivers), "projection": (size, size), "lost": ()}
        shapes |= {"vectors": (epochs, size), "singular": (size,)}
        bank = {name: np.stack([_filled(part[name], shapes[name]) for part in parts]) for name in shapes}
        vectors, singular = bank.pop("vectors"), bank.pop("singular")
        return bank | {"_vectors": vectors, "_singular": singular, "_line": line}

    def sense(self, shared: Arrays, design: Design, reference: Block | None) -> Any:
        kernels = tuple(self.kernels(design.drivers.shape[1]))
        return _features(kernels, design.drivers, shared["landmarks"], shared["projection"])

    def fit_block(self, shared: Arrays, design: Design, block: Block) -> Fit:
        (kernel, C, epsilon), heldout = self._choose(shared, self.kernels(design.drivers.shape[1]), block)
        problem = Problem(block.y, block.mask, C, epsilon)
        rank = _rank(shared["_singular"], self._largest_C, 1e-4)
        state: Arrays = {}
        for k in np.unique(kernel):
            expansion = design.signal[k], shared["_vectors"][k], shared["_singular"][k], shared["_line"]
            new = _fit(_basis(shared, k, rank), *expansion, problem, kernel == k, self.max_iterations)
            state = {name: np.where(kernel == k, new[name], state.get(name, 0)) for name in new}
        velocity = state.pop("velocity")
        return Fit(state | {"kernel": kernel, "C": C, "epsilon": epsilon}, velocity, heldout)

    def predict_block(self, shared: Arrays, state: Arrays, design: Design, block: Block) -> Array:
        chosen = jnp.arange(len(design.signal))[:, None, None] == state["kernel"]
        return state["bias"] + jnp.einsum("ker,krp->ep", design.signal, chosen * state["weights"])

    def describe(self, shared: Arrays, state: Arrays, units: Units) -> dict[str, Any]:
        names, parameters = (
            np.array(a)[state["kernel"]] for a in zip(*self.kernels(len(units.names)), strict=True)
        )
        return {
            "kernel": names,
            "C": state["C"],
            "epsilon": state["epsilon"],
            "scale": np.where(names == "gaussian", parameters, np.nan),
            "degree": np.where(names == "polynomial", parameters, np.nan),
            "support_vectors": state["support_vectors"],
            "bias": state["center"] + state["scale"] * (state["bias"] + state["offset"]),
            "kernel_error": shared["lost"][state["kernel"]],
        }

    @property
    def _largest_C(self) -> float:
        return self.C or max(SEARCHED[self.search][0])

    def _choose(self, shared: Arrays, kernels: list[Kernel], block: Block) -> tuple[tuple[Array, ...], Array]:
        """Each point's kernel number, C and ε, and its residuals in blocks of time that were left out."""
        epochs, points = block.y.shape
        blocks = np.eye(FOLDS)[:, np.arange(epochs) * FOLDS // epochs]
        held = blocks
        if self.holdout:
            order = np.random.default_rng(self.seed).permutation(epochs)
            held = 1.0 * (order < max(2, round(self.holdout * epochs)))[None]
        bases = [
            _basis(shared, k, _rank(singular[None], self._largest_C, 0.01))
            for k, singular in enumerate(shared["_singular"])
        ]

        def residuals(held: Array, kernel: Array, C: Array, epsilon: Array, rounds: int = 3) -> Array:
            kernel, C, epsilon = (np.broadcast_to(a, (len(held), points)) for a in (kernel, C, epsilon))
            problem, used = Problem(block.y, block.mask, C, epsilon), np.unique(kernel)
            if len(used) == 1:
                return np.asarray(validate(bases[used[0]], problem, held, rounds))
            owner = kernel[held.argmax(0)]
            return sum(np.where(owner == k, validate(bases[k], problem, held, rounds), 0) for k in used)

        penalties, widths = SEARCHED[self.search]
        penalties, noise = [self.C] if self.C else penalties, np.ones(points)
        if self.epsilon is None:
            pilot = np.abs(residuals(held, min(2, len(kernels) - 1), 3.0, 0.02))
            noise = 1.25 * pilot.sum(0, dtype=float) / np.maximum((pilot > 0).sum(0), 1)
        else:
            widths = (self.epsilon,)
        table = np.array(list(itertools.product(range(len(kernels)), penalties, widths)), float)
        errors = np.zeros((len(table), len(held), points))
        count = np.asarray(block.mask).sum(0)

        def settings(choice: Array) -> tuple[Array, Array, Array]:
            return table[choice, 0].astype(int), table[choice, 1], table[choice, 2] * noise

        def loss(choice: Array) -> Array:
            kernel, C, epsilon = settings(choice)
            curved = np.array([kernel.name != "linear" for kernel in kernels])[kernel]
            found = (
                held @ residuals(held, kernel, C, epsilon) ** 2 * (1 + curved * WORTHWHILE / count) + 1e-12
            )
            errors[choice, :, np.arange(points)] = found.T
            return np.log(found.sum(0))

        best = np.zeros(points, int)
        if len(table) == 1:
            return settings(best), residuals(
                blocks, *settings(best), 2 + int(2 * np.log10(max(table[0, 1], 1)))
            )
        if self.search == "bayesian":
            best = minimize(loss, _coordinates(kernels, table), points).best
        else:
            best = np.argmin([loss(best + number) for number in range(len(table))], axis=0)
        # Each block is scored with the settings that the other blocks choose, or the score would flatter.
        total = np.where(errors[:, :1] > 0, errors.sum(1, keepdims=True), np.inf)
        return settings(best), residuals(
            blocks, *settings(best if self.holdout else (total - errors).argmin(0))
        )


def _coordinates(kernels: list[Kernel], table: np.ndarray) -> np.ndarray:
    """Where the candidates lie for the surrogate of a Bayesian search."""
    places = [
        [*(kernel.name == name for name in KERNELS), np.log(kernel.parameter) / 3] for kernel in kernels
    ]
    return np.column_stack([np.array(places)[table[:, 0].astype(int)], np.log(table[:, 1]) / 4, table[:, 2]])


def _power_of_two(least: int) -> int:
    return 1 << (int(least) - 1).bit_length()


def _filled(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    whole = np.zeros(shape)
    whole[tuple(map(slice, array.shape))] = array
    return whole


def _rank(singular: np.ndarray, C: float, accuracy: float) -> int:
    """How many vectors the iterations need: one with singular value s moves the fit by about C s²."""
    return max(16, _power_of_two(2 + (C * singular**2 > accuracy).sum(1).max()))


def _basis(shared: Arrays, kernel: int, rank: int) -> Basis:
    line = shared["_line"]
    vectors = np.hstack([line / np.linalg.norm(line, axis=0), shared["_vectors"][kernel, :, :rank]])
    variances = np.append(np.full(line.shape[1], np.inf), shared["_singular"][kernel] ** 2)
    return Basis(vectors[:, :rank], variances[:rank])


@partial(jax.jit, static_argnames="kernels")
def _features(kernels: tuple[Kernel, ...], drivers: Array, landmarks: Array, projection: Array) -> Array:
    return jnp.stack([kernel(drivers, landmarks[k]) for k, kernel in enumerate(kernels)]) @ projection


@jax.jit
def _fit(
    basis: Basis,
    features: Array,
    vectors: Array,
    singular: Array,
    line: Array,
    problem: Problem,
    wanted: Array,
    most_steps: Array,
) -> Arrays:
    end = solve(basis, problem, wanted, most_steps)
    # One more ridge fit gives the weights, also along the vectors that were too weak to iterate on.
    target, singular = end.fitted + end.step * end.dual, singular[:, None]
    weights = singular / (end.step / problem.C + singular**2) * (vectors.T @ target)
    curve = features @ weights
    terms = (line / (line**2).sum(0)).T @ (end.fitted - curve)
    return {
        "weights": weights,
        "bias": terms[0] + middle_level(problem.y - curve - line @ terms, problem.mask, problem.epsilon),
        "velocity": terms[1:].sum(0),
        "support_vectors": (end.dual != 0).sum(0),
        "status": jnp.where(end.violation <= 1, 0, int(Status.NOT_CONVERGED)),
    }
