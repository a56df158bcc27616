"""Choose each point's SVR settings on held-out epochs."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Array, Block
from jaxnorm.normalizers.search import minimize
from jaxnorm.normalizers.svr.features import KERNELS, Kernel
from jaxnorm.normalizers.svr.solver import Basis, Problem, validate

ROUNDS = 3


class Space(NamedTuple):
    """The candidates. The first of each kind is the first guess."""

    penalties: tuple[float, ...]  # C
    tubes: tuple[float, ...]  # ε, as a multiple of each point's noise
    degrees: tuple[int, ...]
    worthwhile: float  # a curved kernel has to lower the squared error by this many epochs' worth


SPACES = {
    # On Gaussian noise the fit is at its most efficient with a tube a little under one standard deviation.
    "grid": Space((3.0, 0.3, 30.0), (0.75,), (2,), 6.0),
    "bayesian": Space((1.0, 0.03, 0.1, 0.3, 3.0, 10.0, 30.0, 100.0), (0.6, 0.1, 0.3, 1.0), (2, 3), 0.0),
}


class Settings(NamedTuple):
    """Each setting is a number, or an array of shape (points,) or (folds, points)."""

    kernel: Array  # its number
    C: Array
    epsilon: Array


@dataclass(frozen=True)
class Trials:
    """Each trial scores some settings on a block of points."""

    kernels: list[Kernel]
    bases: list[Basis]
    block: Block

    def residuals(self, held: np.ndarray, settings: Settings, rounds: int = ROUNDS) -> np.ndarray:
        """Return the (epochs, points) residuals at the epochs that each row of `held` leaves out.

        Zero elsewhere.
        """
        kernel, C, epsilon = (np.broadcast_to(a, (len(held), self.block.y.shape[1])) for a in settings)
        problem, owner = Problem(self.block.y, self.block.mask, C, epsilon), held.argmax(0)
        first, *others = np.unique(kernel)
        found = np.asarray(validate(self.bases[first], problem, held, rounds))
        for other in others:
            found = np.where(
                kernel[owner] == other, validate(self.bases[other], problem, held, rounds), found
            )
        return found

    def noise(self, held: np.ndarray) -> np.ndarray:
        """Return each point's standard deviation around the best of a rough first fit with each kernel."""
        pilots = (Settings(kernel, 10.0, 0.02) for kernel in range(len(self.kernels)))
        least = np.min([np.abs(self.residuals(held, pilot, rounds=2)).sum(0) for pilot in pilots], axis=0)
        count = held.sum(0) @ np.broadcast_to(self.block.mask, self.block.y.shape)
        return np.sqrt(np.pi / 2) * least / np.maximum(count, 1)

    def search(
        self, held: np.ndarray, space: Space, unit: np.ndarray, bayesian: bool
    ) -> tuple[Settings, Settings]:
        """Return the best settings, and for each fold those that the other folds find best.

        Ε is in `unit`s.
        """
        table = np.array(list(itertools.product(range(len(self.kernels)), space.penalties, space.tubes)))
        points = np.arange(len(unit))
        errors = np.zeros((len(table), len(held), len(points)))
        curved = np.array([kernel.name != "linear" for kernel in self.kernels])
        margin = space.worthwhile / np.asarray(self.block.mask).sum(0)

        def settings(choice: np.ndarray) -> Settings:
            return Settings(table[choice, 0].astype(int), table[choice, 1], table[choice, 2] * unit)

        def loss(choice: np.ndarray) -> np.ndarray:
            tried = settings(choice)
            found = held @ self.residuals(held, tried) ** 2 * (1 + margin * curved[tried.kernel]) + 1e-12
            errors[choice, :, points] = found.T
            return np.log(found.sum(0))

        if bayesian:
            best = minimize(loss, self._coordinates(table), len(points)).best
        else:
            best = np.argmin([loss(np.full(len(points), number)) for number in range(len(table))], axis=0)
        total = np.where(errors[:, :1] > 0, errors.sum(1, keepdims=True), np.inf)
        return settings(best), settings((total - errors).argmin(0))

    def _coordinates(self, table: np.ndarray) -> np.ndarray:
        """Return where the candidates lie for the surrogate of a Bayesian search."""
        places = np.array(
            [
                [*(kernel.name == name for name in KERNELS), np.log(kernel.parameter) / 3]
                for kernel in self.kernels
            ]
        )
        return np.column_stack([places[table[:, 0].astype(int)], np.log(table[:, 1]) / 4, table[:, 2]])


def random_split(epochs: int, share: float, seed: int) -> np.ndarray:
    """Return the (1, epochs) indicators of a random share."""
    return 1.0 * (np.random.default_rng(seed).permutation(epochs) < max(2, round(share * epochs)))[None]
