"""Group points that share their regressors and their gaps, so that they share the filter's work too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.core.blocks import in_parallel, take_points, to_numpy

CHUNK = 32  # readings that are filtered between two matrix products
NARROW, WIDE = 8, 64  # points in a block


class Regressors(NamedTuple):
    """The terms of a regression at every epoch. The first two are the level and the trend."""

    time: Array  # (epochs,) in years
    terms: Array  # (groups, epochs, terms); each point uses those of its own group
    precision: Array  # (terms,) of each coefficient's normal prior, in units of the noise's size


class Pattern(NamedTuple):
    """One pattern's readings, moved up over their gaps and padded at the end."""

    epochs: Array  # (readings,) the number of each one's epoch
    count: Array  # how many are not padding
    terms: Array  # (readings, terms)
    values: Array  # (readings, points)


def by_group(terms: np.ndarray, group: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Multiply each point's (terms, points) coefficients by its own group's (groups, epochs, terms)."""
    # Points outside the sample are all in the first group.
    product = terms[0] @ coefficients
    for number in np.unique(group[group > 0]):
        product[:, group == number] = terms[number] @ coefficients[:, group == number]
    return product


def padded_length(epochs: int) -> int:
    """Round up by at most a quarter, so that a growing record compiles few shapes."""
    step = max(CHUNK, 1 << max(int(epochs).bit_length() - 3, 0))
    return -(-epochs // step) * step


def map_patterns(
    function: Callable[[Array, Pattern, Any], Any],
    regressors: Regressors,
    values: np.ndarray,
    group: np.ndarray,
    own: Any,
    kind: np.ndarray | int = 0,
    may_be_wide: bool = True,
) -> Any:
    """Run `function(time, pattern, own)` on blocks of points, and put its outcomes in the points' order.

    Args:
        function: Gets points of one pattern, and answers with points on the last axis.
        regressors: For every epoch.
        values: (epochs, points), with NaN in gaps.
        group: Each point's group of regressors.
        own: Arrays with points on the last axis.
        kind: Points of different kinds never share a pattern.
    """
    (epochs, points), observed = values.shape, ~np.isnan(values)
    label = group + len(regressors.terms) * (kind + (np.max(kind) + 1) * mask_numbers(observed))
    _, label, sizes = np.unique(label, return_inverse=True, return_counts=True)
    length = padded_length(epochs)
    # Each shape takes seconds to compile, so only many points with the same pattern get wide blocks.
    many = points >= max(4, 0.75 * len(sizes)) * WIDE and length <= 4096
    width = WIDE if many and may_be_wide else NARROW
    order = np.argsort(label, kind="stable")
    first = np.cumsum(sizes) - sizes
    starts = np.flatnonzero((np.arange(points) - first[label[order]]) % width == 0)
    stops = np.append(starts[1:], points)
    members = order[np.minimum(starts[:, None] + np.arange(width), stops[:, None] - 1)]
    time = np.pad(regressors.time, (0, length - epochs), "edge")

    def run(which: np.ndarray) -> Any:
        seen = np.flatnonzero(observed[:, which[0]])
        rows = np.pad(seen, (0, length - len(seen)), "edge") if len(seen) else np.zeros(length, int)
        pattern = Pattern(rows, len(seen), regressors.terms[group[which[0]], rows], values[:, which][rows])
        return to_numpy(function(time, pattern, jax.tree.map(lambda array: array[..., which], own)))

    place = np.empty(points, int)
    place[members.ravel()] = np.arange(members.size)
    kept = slice(points) if np.array_equal(place, np.arange(points)) else place
    joined = jax.tree.map(lambda *blocks: np.concatenate(blocks, axis=-1), *in_parallel(run, members))
    return take_points(joined, kept)


def mask_numbers(observed: np.ndarray) -> np.ndarray:
    """Number the columns of an (epochs, points) mask, so that equal ones have the same number."""
    if (observed == observed[:, :1]).all():
        return np.zeros(observed.shape[1], int)
    packed = np.ascontiguousarray(np.packbits(observed, axis=0).T)
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
