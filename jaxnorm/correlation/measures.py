"""The four coefficients on aligned arrays, block by block."""

from collections.abc import Sequence

import numpy as np

from jaxnorm.core.arrays import Array, Arrays
from jaxnorm.core.blocks import block_width, map_blocks
from jaxnorm.correlation.association import cosine
from jaxnorm.correlation.concordance import tau_b
from jaxnorm.correlation.information import maximal_information
from jaxnorm.correlation.moments import product_moment
from jaxnorm.correlation.ranks import Pairs

MEASURES = ("pearson", "spearman", "kendall", "mic")


def coefficients(x: np.ndarray, values: np.ndarray, measures: Sequence[str] = MEASURES) -> Arrays:
    """Return each of `measures` between `x` (epochs,) and every column of `values` (epochs, points).

    An epoch counts for a point where both are finite.
    """
    x, values = known_epochs(x, values)
    if len(x) < 2:
        return {name: np.full(values.shape[1], np.nan) for name in measures}
    found = {"mic": maximal_information(x, values)} if "mic" in measures else {}
    if "pearson" in measures:
        found["pearson"] = product_moment(x, values)
    ranked = {name: measure for name, measure in (("spearman", _rho), ("kendall", tau_b)) if name in measures}

    def from_ranks(block: np.ndarray) -> Arrays:
        pairs = Pairs(x, block)
        return {name: measure(pairs) for name, measure in ranked.items()}

    if ranked:
        found |= map_blocks(from_ranks, values, block_width(*values.shape))
    return {name: found[name] for name in measures}


def known_epochs(x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both in float64, without the epochs at which `x` is missing."""
    x, values = np.asarray(x, float), np.asarray(values, float)
    known = np.isfinite(x)
    return (x, values) if known.all() else (x[known], values[known])


def _rho(pairs: Pairs) -> Array:
    # Twice a midrank is below + through + 1, and has the mean count + 1.
    bounds = zip(pairs.below(), pairs.through(), strict=True)
    return cosine(*((below + through - pairs.count[:, None]) * pairs.observed for below, through in bounds))
