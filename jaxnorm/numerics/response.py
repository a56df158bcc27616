"""Robust regression that averages over a shortlist of candidate models, weighted by held-out error."""

import jax
import jax.numpy as jnp

from jaxnorm.core.arrays import Array, Arrays, Block, Fit
from jaxnorm.core.folds import fold_grams, fold_moments, fold_predictions, leave_out
from jaxnorm.core.linalg import invert, multiply
from jaxnorm.numerics.intervals import standard_errors
from jaxnorm.numerics.spikes import despiked

# Corners are rounded over this many standard deviations of the driver: few materials bend sharply.
BEND_WIDTH = 0.15
# Residuals beyond this many standard deviations are pulled in, and have no pull at three times as many.
OUTLYING = 3.0
ROOMY_SAY = 0.9


def terms(sources: Array, source: Array, knot: Array, bent: Array) -> Array:
    """(epochs, terms): each is one source column, straight or with a rounded corner at its knot."""
    distance = sources[:, source] - knot
    corner = (distance**2 + BEND_WIDTH**2) ** 0.5
    return bent * corner + (1 - bent) * distance


def evidence_of(heldout: Array, fitted: Array, observations: Array) -> Array:
    """A log likelihood from held-out and in-sample squared errors. Works on NumPy arrays too.

    Five blocks of a short record are a noisy judge, so the fit has half the say.
    """
    return -observations / 4 * heldout.__array_namespace__().log(heldout.clip(1e-12) * fitted.clip(1e-12))


def without_outliers(residuals: Array, mask: Array) -> Array:
    """Residuals with spikes pulled in or removed. Works on NumPy arrays too."""
    size, count = abs(residuals), mask.sum(0)
    typical = 1.5 * ((size**0.5).sum(0) / count) ** 2
    limit = OUTLYING * 1.27 * size.clip(max=3 * typical).sum(0) / count + 1e-9
    bound = (1.5 * limit - size / 2).clip(0, limit)
    return residuals.clip(-bound, bound)


def independent_share(residuals: Array) -> Array:
    """Independent observations per epoch, from the residuals' autocorrelation. Works on NumPy arrays too."""
    rho = ((residuals[1:] * residuals[:-1]).sum(0) / ((residuals**2).sum(0) + 1e-30)).clip(0, 0.98)
    return (1 - rho**2) / (1 + rho**2)


@jax.jit
def average_candidates(shared: Arrays, block: Block) -> Fit:
    """Fit every candidate to every point, and average them by prior weight and held-out error.

    `_features` is (epochs, features), starting with the level and the trend. `_members` is
    (size, candidates) of indices into it, padded with that of a column of zeros.
    """
    features, members, mask = shared["_features"], shared["_members"], block.mask
    count, size = mask.sum(0), len(members)
    grams = fold_grams(features, mask)[members[:, None], members[None]]
    inverse = invert(
        leave_out(grams) + (jnp.eye(size)[..., None] * shared["_ridge"][members])[..., None, None]
    )
    scatter = (members[None] == jnp.arange(features.shape[1])[:, None, None]).astype(float)

    def average(values: Array, weights: Array) -> Array:
        return jnp.tensordot(scatter, values * weights[:, None], axes=2)

    def fit(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], None]:
        y, share = carry[:2]
        moments = fold_moments(features, y)[members]
        solutions = multiply(inverse, leave_out(moments))
        squares = (y**2).sum(0)
        tried = solutions[:, :, 1:]
        heldout = squares + (tried * (multiply(grams, tried) - 2 * moments)).sum((0, 2))
        left = squares - (solutions[:, :, 0] * moments.sum(2)).sum(0)
        evidence = shared["_log_prior"][:, None] + evidence_of(
            heldout, left, count * share * shared["_trust"]
        )
        coefficients = average(solutions, jax.nn.softmax(evidence, axis=0))
        fitted = features @ coefficients[:, 0] * mask
        residuals = without_outliers(block.y - fitted, mask)
        return (
            fitted + residuals,
            independent_share(residuals),
            evidence,
            coefficients,
            solutions[:, :, 0],
        ), None

    points, candidates = block.y.shape[1], members.shape[1]
    shapes = (candidates, points), (features.shape[1], inverse.shape[3], points), (size, candidates, points)
    start = (despiked(block.y, mask), jnp.ones(points), *map(jnp.zeros, shapes))
    (y, _, evidence, coefficients, solutions), _ = jax.lax.scan(fit, start, length=2)

    # The thermal coefficient comes from the candidates that have one, or noise would get 0 +- 0.
    contrasts = shared["_contrasts"][members][..., None]  # (size, candidates, 2, 1)
    relevant = jnp.abs(contrasts).sum(0) > 0
    weights = jax.nn.softmax(evidence[:, None] - 1e4 * ~relevant, axis=0)
    # A weak bend or lag is best left out of a forecast, but that biases the mean slope. So the roomy
    # candidate, which has them, gets most of the say in it.
    roomy = shared["_roomy"][:, None, None] * jnp.array([ROOMY_SAY, 0])[:, None]
    weights = weights * (1 - roomy.sum(0)) + roomy
    each = (contrasts * solutions[:, :, None]).sum(0)
    estimates = (weights * each).sum(0)
    spread = (inverse[:, :, :, :1] * contrasts[None]).sum(1)
    white = (weights * (spread * contrasts).sum(0)).sum(0)
    parameters = (weights[:, 1] * (members < features.shape[1] - 1).sum(0)[:, None]).sum(0)
    errors, freedom = standard_errors(
        shared["_grams"],
        jnp.tensordot(scatter, spread * weights, axes=2),
        white,
        y - features @ coefficients[:, 0] * mask,
        mask,
        parameters,
    )
    state = {
        "coefficients": coefficients[:, 0],
        "choice": evidence.argmax(0).astype(jnp.int8),
        "estimates": estimates,
        "errors": jnp.sqrt(errors**2 + (weights * (each - estimates) ** 2).sum(0)),
        "freedom": freedom,
    }
    velocity = shared["_contrasts"][:, 1] @ coefficients[:, 0]
    return Fit(state, velocity, y - fold_predictions(features, coefficients[:, 1:]), y)
