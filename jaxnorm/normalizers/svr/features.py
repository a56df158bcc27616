"""The kernels of support vector regression, as a few features that all points share."""

from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Array, Arrays
from jaxnorm.core.cholesky import pivoted_cholesky

KERNELS = ("linear", "gaussian", "polynomial")
# Landmarks are added until the features give every kernel value to this share of the largest.
EXACT = 1e-12


class Kernel(NamedTuple):
    """x'z (linear), exp(-|x - z|² / parameter) (gaussian) or (x'z + 1)^parameter (polynomial)."""

    name: str
    parameter: float = 1

    def __call__(self, x: Array, z: Array) -> Array:
        """Return the matrix between the rows of x and z, in NumPy or JAX."""
        products = x @ z.T
        if self.name == "gaussian":
            squares = (x**2).sum(1)[:, None] + (z**2).sum(1) - 2 * products
            return products.__array_namespace__().exp(-squares / self.parameter)
        return products if self.name == "linear" else (products + 1) ** int(self.parameter)

    def diagonal(self, x: np.ndarray) -> np.ndarray:
        """Return k(x, x) for each row."""
        squares = (x**2).sum(1)
        if self.name == "gaussian":
            return np.ones(len(x))
        return squares if self.name == "linear" else (squares + 1) ** int(self.parameter)


def expand(kernel: Kernel, x: np.ndarray, line: np.ndarray, most: int) -> Arrays:
    """Return the kernel's principal features at x, once the (rows, terms) unpenalized `line` is taken out.

    At any inputs the features are `kernel(inputs, landmarks) @ projection`. At x, less the line, they are
    `vectors * singular`. `lost` is the share of the trace of K that they miss.
    """
    diagonal = kernel.diagonal(x)
    rows, features, residual = pivoted_cholesky(diagonal, lambda row: kernel(x, x[[row]])[:, 0], most, EXACT)
    vectors, singular, rotation = np.linalg.svd(features - line @ (np.linalg.pinv(line) @ features), False)
    return {
        "landmarks": x[rows],
        "projection": np.linalg.solve(np.tril(features[rows]).T, rotation.T),
        "vectors": vectors,
        "singular": np.where(singular > 1e-9, singular, 0),
        "lost": np.array(residual.sum() / diagonal.sum()),
    }
