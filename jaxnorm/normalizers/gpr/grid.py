"""Find each point's kernel, length scale and noise on a grid of kernels that all points share.

The likelihood is exact on the nodes, and interpolated between them. The whole grid is searched, so a local
maximum does not trap the search.
"""

from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array, Block
from jaxnorm.normalizers.gpr.inducing import choose_inducing_points
from jaxnorm.normalizers.gpr.kernels import Family, KernelShape, matrices
from jaxnorm.normalizers.gpr.likelihood import (
    complete_profile,
    gap_moments,
    gap_profile,
    interpolated_minimum,
    pick,
)

LONGEST = 100.0
SUBDIVISIONS = 6
# Noise variance over the variance that the kernel has within the data, which is about 1 / (1 + length²).
LOG_RATIOS = np.linspace(np.log(1e-6), np.log(1e6), 40)
# The rational quadratic's nodes, as alpha^(-1/2). The first is nearly the squared exponential.
TAILS = np.linspace(0.01, 2, 5)
# The ranks that are compiled.
RANKS = np.array([8, 16, 24, 32, 64, 128, 256, 512])


class Choice(NamedTuple):
    """These are each point's hyperparameters. Points are the last axis."""

    shape: KernelShape
    step: Array  # position of the length scale in `KernelGrid.lengths`
    ratio: Array  # noise variance over signal variance
    cost: Array


class Spectra(NamedTuple):
    """These are the eigendecompositions of some kernels, in the grid's basis."""

    matrices: Array  # (kernels, inducing, inducing)
    values: Array  # (kernels, size) eigenvalues with the constant and trend projected out
    vectors: Array  # (kernels, size, size), in rows
    whole: Array  # (kernels, terms + size) eigenvalues before that


class Solutions(NamedTuple):
    """All that solving for a series without gaps takes, at every length scale."""

    values: Array
    vectors: Array
    whole: Array
    effects: Array  # (lengths, size, terms) what each eigenvector adds to the constant and the trend
    loadings: Array  # (lengths, size, epochs) the squares of the eigenvectors at the epochs
    basis: Array
    to_inducing: Array
    to_terms: Array


class KernelGrid:
    """The grid holds what the search shares between points. It makes tables on first use, under float64."""

    def __init__(
        self,
        family: Family,
        drivers: np.ndarray,
        terms: np.ndarray,
        shortest: float,
        max_freedom: float,
        most_inducing: int,
    ) -> None:
        self.family, self.terms, self.max_freedom = family, terms, max_freedom
        self.lengths = _lengths(shortest)
        self.nodes = _shapes(family, self.lengths[::SUBDIVISIONS])
        probes = _shapes(family, np.geomspace(shortest, 10, 5))
        self.inducing = choose_inducing_points(
            family, drivers, probes, _shares(family, probes), most_inducing
        )
        self.basis, triangle = np.linalg.qr(np.column_stack([terms, self.inducing.weights]))
        self.term_coordinates, self.inducing_coordinates = np.split(triangle, [terms.shape[1]], axis=1)
        self.ratios = np.exp(LOG_RATIOS) / (1 + self.nodes.length[:, None] ** 2)
        self.coarse = self._spectra(self.nodes)
        self._degrees_of_freedom = (
            1 / (1 + self.ratios[..., None] / (self.coarse.whole[:, None] + 1e-300))
        ).sum(-1)

    def search(self, block: Block) -> Choice:
        """Return the (kinds, points) best hyperparameters for each kind of kernel."""
        if block.complete:
            positions, costs = complete_profile(*self._complete_tables, block.y)
        else:
            positions, costs = self._gap_profiles(np.asarray(block.y), np.asarray(block.mask))
        return _best_on_grid(self.family, self.lengths, positions, costs)

    @cached_property
    def fine(self) -> Solutions:
        """Tabulate the solutions at every length scale.

        The family must be one kernel without a shape parameter.
        """
        spectra, terms = self._spectra(_shapes(self.family, self.lengths)), self.terms.shape[1]
        to_terms = np.linalg.pinv(self.term_coordinates)
        weights = spectra.vectors @ self.inducing_coordinates[terms:]
        effects = weights @ (spectra.matrices @ (to_terms @ self.inducing_coordinates).T)
        loadings = (spectra.vectors @ self.basis[:, terms:].T) ** 2
        tables = spectra.values, spectra.vectors, spectra.whole, effects, loadings
        return jax.device_put(Solutions(*tables, self.basis, self.inducing_coordinates[terms:], to_terms))

    def _spectra(self, shapes: KernelShape) -> Spectra:
        between = np.asarray(matrices(self.family, shapes, self.inducing.inputs, self.inducing.inputs))
        whole, terms = self.inducing_coordinates @ between @ self.inducing_coordinates.T, self.terms.shape[1]
        values, vectors = np.linalg.eigh(whole[:, terms:, terms:])
        return Spectra(between, values.clip(0), vectors.swapaxes(1, 2), np.linalg.eigvalsh(whole).clip(0))

    def _floors(self, count: np.ndarray) -> np.ndarray:
        """Return the (nodes, points) positions of the least ratio that `max_freedom` allows."""
        # Gaps thin out the data much as more noise would.
        shift = np.log(count.clip(1) / len(self.terms)) / (LOG_RATIOS[1] - LOG_RATIOS[0])
        positions = np.arange(len(LOG_RATIOS))[::-1]
        floors = np.stack(
            [np.interp(self.max_freedom * count, used[::-1], positions) for used in self._degrees_of_freedom]
        )
        return (floors + shift).clip(0)

    @cached_property
    def _complete_tables(self) -> tuple[Array, ...]:
        ratios, epochs = self.ratios[..., None], len(self.terms)
        shrinkage = ratios / (self.coarse.values[:, None] + ratios)
        volume = np.exp(np.log1p(self.coarse.whole[:, None] / ratios).sum(-1) / epochs)
        floors = self._floors(np.array([epochs]))[:, 0]
        return jax.device_put((self.basis, self.coarse.vectors, shrinkage, volume, floors))

    @cached_property
    def _factors(self) -> list[np.ndarray]:
        """Return each node's (rank, inducing) square root.

        Directions that the least noise would drown are left out.
        """
        values, vectors = np.linalg.eigh(self.coarse.matrices)
        roots = (vectors * np.sqrt(values.clip(0))[:, None]).swapaxes(1, 2)[:, ::-1]
        seen = ((roots @ self.inducing_coordinates.T) ** 2).sum(-1)
        ranks = (seen[:, ::-1].cumsum(1) > 1e-2 * self.ratios[:, :1]).sum(1)
        return [
            root[: RANKS[RANKS.searchsorted(rank)]].copy() for root, rank in zip(roots, ranks, strict=True)
        ]

    def _gap_profiles(self, y: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Gaps make each node dear, so visit every fourth, and then go down into each valley."""
        factors, size, points = self._factors, len(self.inducing.inputs), y.shape[1]
        if points * size**3 <= 2**22:  # so little work that compiling for each rank would cost more
            factors = [np.pad(factor, ((0, size - len(factor)), (0, 0))) for factor in factors]
        width = min(points, 64) if jax.default_backend() == "cpu" else points
        moments, floors = gap_moments(self.inducing.weights, self.terms, y, mask), self._floors(mask.sum(0))
        profiles = np.stack([np.zeros(floors.shape), np.full(floors.shape, np.inf)])
        nodes = len(self.lengths) // SUBDIVISIONS + 1
        visited, wanted = np.zeros((2, len(floors) // nodes, nodes, points), bool)
        wanted[:, ::4] = wanted[:, -1] = True
        while (fresh := (wanted & ~visited).reshape(floors.shape)).any():
            visits = []
            for node in np.flatnonzero(fresh.any(1)):
                some = np.flatnonzero(fresh[node])
                for which in np.resize(some, (-(-len(some) // width), width)):
                    kernel = factors[node], self.ratios[node], floors[node, which]
                    visits.append((node, which, gap_profile(*kernel, moments, which)))
            for node, which, profile in visits:
                profiles[:, node, which] = profile
            visited |= wanted
            wanted = _around_valleys(profiles[1].reshape(visited.shape), visited)
        return profiles


def _around_valleys(costs: np.ndarray, visited: np.ndarray) -> np.ndarray:
    """Mark, in (rows, nodes, points), the five nodes around each minimum among the visited ones."""
    nodes = costs.shape[1]
    valley = visited.copy()
    for order, lower in ((range(nodes), np.less), (range(nodes)[::-1], np.less_equal)):
        previous = np.full(costs[:, 0].shape, np.inf)
        for node in order:
            valley[:, node] &= lower(costs[:, node], previous)
            previous = np.where(visited[:, node], costs[:, node], previous)
    row, lowest, point = np.nonzero(valley)
    wanted = np.zeros_like(valley)
    wanted[row, lowest.clip(2, nodes - 3) + np.arange(-2, 3)[:, None], point] = True
    return wanted


def _lengths(shortest: float) -> np.ndarray:
    """Return length scales up to `LONGEST`, closest together where the likelihood is most sharply peaked."""
    lengths = [shortest]
    while lengths[-1] < LONGEST or len(lengths) % SUBDIVISIONS != 1 or len(lengths) < 4 * SUBDIVISIONS:
        lengths.append(lengths[-1] * np.exp(0.095 / SUBDIVISIONS * min(lengths[-1] + 0.5, 36) ** 0.5))
    return np.array(lengths)


def _tails(member: object) -> np.ndarray:
    return TAILS if isinstance(member, str) and member == "rational_quadratic" else np.ones(1)


def _shapes(family: Family, lengths: np.ndarray) -> KernelShape:
    rows = [(kind, tail**-2) for kind, member in enumerate(family.members) for tail in _tails(member)]
    kind, alpha = (np.repeat(column, len(lengths)) for column in zip(*rows, strict=True))
    return KernelShape(kind, np.tile(lengths, len(rows)), alpha)


def _shares(family: Family, probes: KernelShape) -> np.ndarray:
    """Return how much each probe counts in placing inducing points.

    Smooth functions are the ones seen to many digits.
    """
    rough = np.array([isinstance(m, str) and m == "exponential" for m in family.members])
    return np.minimum(probes.length, 3) ** 4 * np.where(rough[probes.kind] & ~rough.all(), 1e-6, 1) + 1e-9


def _between(values: Array, position: Array) -> Array:
    """Return each column's cubic interpolation at its own position, kept from overshooting at a jump."""
    below = jnp.clip(jnp.floor(position), 0, len(values) - 2)
    a, b, c, d = (pick(values, below + k) for k in range(-1, 3))
    x, inside = position - below, (below > 0) & (below < len(values) - 2)
    bend = ((2 - x) * (a - 2 * b + c) + (1 + x) * (b - 2 * c + d)) / 3
    return b + x * (c - b) + x * (x - 1) / 2 * jnp.clip(bend, -2, 2) * inside


@partial(jax.jit, static_argnames="family")
def _best_on_grid(family: Family, lengths: Array, positions: Array, costs: Array) -> Choice:
    """Given each node's best ratio, interpolate to the best length scale, and then to the best shape."""
    nodes = len(lengths) // SUBDIVISIONS + 1
    positions, costs = (a.reshape(-1, nodes, a.shape[-1]).swapaxes(0, 1) for a in (positions, costs))
    node, cost = interpolated_minimum(costs)
    rows = jnp.stack([node, _between(positions, node), cost], axis=1)
    best = []
    for kind, member in enumerate(family.members):
        tails = _tails(member)
        own, rows = rows[: len(tails)], rows[len(tails) :]
        (node, position, cost), tail = own[0], jnp.ones(own.shape[-1])
        if len(tails) > 1:
            row, cost = interpolated_minimum(own[:, 2])
            node, position = _between(own[:, 0], row).clip(0, nodes - 1), _between(own[:, 1], row)
            tail = tails[0] + row * (tails[1] - tails[0])
        step = jnp.round(node * SUBDIVISIONS).astype(int)
        ratio = jnp.exp(LOG_RATIOS[0] + position * (LOG_RATIOS[1] - LOG_RATIOS[0])) / (1 + lengths[step] ** 2)
        best.append(
            Choice(KernelShape(jnp.full_like(step, kind), lengths[step], tail**-2), step, ratio, cost)
        )
    return jax.tree.map(lambda *kinds: jnp.stack(kinds), *best)
