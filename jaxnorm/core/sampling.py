"""Choose the bounded sample of points that shared state is learned from."""

import numpy as np

from jaxnorm.core.blocks import block_width, map_blocks
from jaxnorm.core.scaling import standardize
from jaxnorm.core.status import Status


def sampling_keys(values: np.ndarray, fewest: int) -> np.ndarray:
    """Return a key in [0, 1) for each point, drawn from the shape of its own series; infinite if unfit.

    The lowest keys are a random sample that depends on no order, name, unit or offset, and that can be
    collected while points stream past.
    """
    direction = np.random.default_rng(0).normal(size=len(values))

    def draw(columns: np.ndarray) -> np.ndarray:
        block, scaling = standardize(columns, np.zeros(0), fewest)
        key = np.abs(np.einsum("e,ep->p", direction, np.asarray(block.y))) * 100 % 1
        return np.where(np.asarray(scaling["status"]) == Status.OK, key, np.inf)

    return map_blocks(draw, values, block_width(*values.shape))


def bottom_k(keys: np.ndarray, size: int | None) -> np.ndarray:
    """Return the positions of the `size` lowest finite keys, lowest first.

    With no size, all of them in turn.
    """
    if size is None:
        return np.flatnonzero(np.isfinite(keys))
    order = np.argsort(keys, kind="stable")[:size]
    return order[np.isfinite(keys[order])]
