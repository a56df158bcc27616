"""Whether Markov chains can be trusted."""

import jax
import numpy as np
from numpyro.diagnostics import split_gelman_rubin

from jaxnorm.core.arrays import Array

WORST_R_HAT = 1.05


def r_hat(draws: Array) -> float:
    """Return the largest split R-hat in a tree of (chains, draws, ...) arrays.

    Infinite if a chain never moved.
    """
    with np.errstate(all="ignore"):
        each = [np.ravel(split_gelman_rubin(np.asarray(leaf, float))) for leaf in jax.tree.leaves(draws)]
    return float(np.nan_to_num(np.concatenate(each), nan=np.inf, posinf=np.inf).max())
