"""Standard errors of least-squares estimates when the noise is autocorrelated.

Newey-West errors are far too small on short records. Here the noise is AR(1) from one epoch to the next, its
coefficient is corrected for what the fit took out of the residuals, and Student's degrees of freedom
reflect how little a short record says about that coefficient.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.core.linalg import gram

CORRELATIONS = np.array([0.0, 0.15, 0.3, 0.45, 0.6, 0.72, 0.82, 0.9, 0.95, 0.98, 0.995])


@jax.jit
def correlated_grams(features: Array) -> Array:
    """(correlations, size, size) values of X'RX, where R is the AR(1) correlation matrix."""

    def advance(carry: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
        past, total = carry
        past = CORRELATIONS[:, None] * past + row
        return (past, total + past[:, :, None] * row), None

    start = jnp.zeros((len(CORRELATIONS), features.shape[1]))
    lower = jax.lax.scan(advance, (start, start[:, :, None] * features[0]), features)[0][1]
    return lower + lower.transpose(0, 2, 1) - gram(features, features[:, :1] * 0 + 1)[..., 0]


def standard_errors(
    grams: Array, contrasts: Array, white: Array, residuals: Array, mask: Array, parameters: Array
) -> tuple[Array, Array]:
    """Standard errors (estimates, points) and their degrees of freedom (points,).

    Args:
        grams: `correlated_grams` of the features.
        contrasts: (size, estimates, points or 1); an estimate is its contrast times X'y.
        white: (estimates, points or 1) the estimates' variances under white noise of unit variance.
        residuals: (epochs, points), zero in gaps.
        mask: (epochs, points or 1).
        parameters: How many were fitted.
    """
    count = mask.sum(0)
    square = (residuals**2).sum(0)
    pairs = jnp.maximum((mask[1:] * mask[:-1]).sum(0), 1)
    seen = (residuals[1:] * residuals[:-1]).sum(0) / pairs / jnp.maximum(square / count, 1e-30)
    # Smooth features take the slowest part of the noise with them, which lowers the correlation that is seen.
    free = jnp.maximum(count - parameters, 1)
    rho = jnp.clip(seen + (parameters * (1 + seen) * 0.8 + 2 * seen) / free, 0, CORRELATIONS[-1])
    nearness = jax.vmap(lambda row: jnp.interp(rho, CORRELATIONS, row))(jnp.eye(len(CORRELATIONS)))
    spread = (jnp.tensordot(grams, contrasts, axes=1) * contrasts).sum(1)
    inflation = (nearness[:, None] * spread / jnp.maximum(spread[0], 1e-300)).sum(0)
    # Gaps thin out the neighbours that each epoch is correlated with.
    inflation = 1 + (inflation - 1) * jnp.minimum(pairs / (count - 1), 1)
    memory = (1 + rho) / (1 - rho)
    variance = square / jnp.maximum(count - parameters * jnp.sqrt(memory), count / 4)
    return jnp.sqrt(variance * white * inflation), jnp.maximum(free / (1 + 2 * memory), 3)
