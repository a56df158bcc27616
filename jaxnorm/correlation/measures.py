"""The four coefficients on aligned arrays, block by block."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxnorm.core.blocks import block_width, map_blocks
from jaxnorm.correlation.concordance import tau_b
from jaxnorm.correlation.information import maximal_information
from jaxnorm.correlation.ranks import Pairs, rank_pairs
from jaxnorm.numerics.association import product_moment

MEASURES = ("pearson", "spearman", "kendall", "mic")


def coefficients(
    x: np.ndarray, values: np.ndarray, measures: Sequence[str] = MEASURES
) -> dict[str, np.ndarray]:
    """Each of `measures` between `x` (epochs,) and every column of `values` (epochs, points).

    An epoch counts for a point where both are finite.
    """
    x, values = known_epochs(x, values)
    if len(x) < 2:
        return {name: np.full(values.shape[1], np.nan) for name in measures}

    def measure(block: np.ndarray) -> dict[str, np.ndarray]:
        ranked = [name for name in quick if name != "pearson"]
        found = {"pearson": product_moment(x[:, None], block)} if "pearson" in quick else {}
        if ranked:
            pairs = rank_pairs(x, block)
            found |= {name: _OF_RANKS[name](pairs) for name in ranked}
        return found

    quick = [name for name in measures if name != "mic"]
    found = map_blocks(measure, values, block_width(*values.shape)) if quick else {}
    if "mic" in measures:
        found["mic"] = maximal_information(x, values)
    return {name: found[name] for name in measures}


def known_epochs(x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both in float64, without the epochs at which `x` is missing."""
    x, values = np.asarray(x, float), np.asarray(values, float)
    known = np.isfinite(x)
    return (x, values) if known.all() else (x[known], values[known])


def _rho(pairs: Pairs) -> np.ndarray:
    # Midranks have a known mean, and sums of their products are exact in float64 up to 200,000 samples.
    center = pairs.count[:, None].astype(np.int32)
    x, y = (((ranks.middle - center) * pairs.observed).astype(float) for ranks in (pairs.x, pairs.y))
    spread = np.vecdot(x, x) * np.vecdot(y, y)
    return np.clip(np.vecdot(x, y) / np.sqrt(np.where(spread > 0, spread, np.nan)), -1, 1)


_OF_RANKS: dict[str, Callable[[Pairs], np.ndarray]] = {"spearman": _rho, "kendall": tau_b}
