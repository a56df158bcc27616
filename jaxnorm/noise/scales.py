"""Find the errors of least-squares estimates under the bank of noise settings, without a filter.

The residuals are split into differences between the means of neighbouring runs of 1, 2, 4, ... epochs (Haar
wavelets), which are nearly independent under every setting. Their sum of squares at each scale, against its
expected value, gives each setting's likelihood in the manner of Whittle's. The expected values are
worked out in NumPy, since kernels for them at every scale take seconds to compile.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from jaxnorm.core.arrays import Array
from jaxnorm.noise.bank import Bank

# This keeps duplicated regressors, and columns of zeros, solvable.
RIDGE = 1e-10
# A series on its own can never rule out faint slow noise. Unless white noise has about this prior
# probability, 95% intervals of a velocity hold the truth over 98% of the time where the noise is white.
WHITE_PRIOR = 0.75


class Errors(NamedTuple):
    """This is what the residuals say about the errors of the coefficients, under each setting."""

    likelihood: Array  # (settings, points) the logarithm
    variance: Array  # (settings, points) the noise's s²
    spread: Array  # (regressors, settings, points or 1) each coefficient's variance where s² is 1
    degrees_of_freedom: Array  # (points or 1,) of s²


class Expectations(NamedTuple):
    """This is what each setting implies for a fit, where s² is 1. The last axis is the patterns of gaps."""

    residual: Array  # (scales, settings, patterns) the residuals' sum of squares per degree of freedom
    degrees_of_freedom: Array  # (scales, patterns)
    log_volume: Array  # (settings, patterns) the logarithm of the residuals' determinant
    spread: Array  # (regressors, settings, patterns) each coefficient's variance


class Components(NamedTuple):
    """This is what each component of the noise, at unit variance, implies for a series without gaps."""

    expected: Array  # (scales, components) the mean variance of a scale's differences
    within: Array  # (scales, components) the same over all finer scales
    readings: Array  # (scales,) the mean of ab / (a + b), for runs of a and b readings
    correction: Array  # (regressors, settings) a coefficient's exact variance over its sum across scales
    variances: Array  # (components, settings) as in the bank

    @classmethod
    def of(cls, bank: Bank, time: np.ndarray, regressors: np.ndarray) -> Self:
        """Work them out for (epochs, regressors) columns, which are fitted beside a level."""
        centred = regressors - regressors.mean(0)
        gram = centred.T @ centred + RIDGE * len(time) * np.eye(centred.shape[1])
        contrasts, runs = centred @ np.linalg.inv(gram), _runs(np.ones((len(time), 1)))
        counts, readings = _pair_counts(runs)
        totals = _expected_squares(bank.memories, time)
        within = np.vstack([totals[:1] / counts[0], (totals.cumsum(0) / counts.cumsum(0))[:-1]])
        summed = np.einsum("sii->is", _grams(contrasts, runs)[..., 0]) @ (totals / counts) @ bank.variances
        exact = np.asarray(_variances(bank.memories, time, contrasts)).T @ bank.variances
        correction = exact / np.where(summed > 0, summed, 1)
        return cls(totals / counts, within, readings[:, 0], correction, bank.variances)

    def expectations(self, regressors: np.ndarray, runs: list[np.ndarray]) -> Expectations:
        """Allow for the gaps in `runs`, and for what the fit takes out of the residuals."""
        counts, readings = _pair_counts(runs)
        # The mean of a run with gaps also varies by which of its readings were taken.
        fill = np.minimum(readings / self.readings[:, None], 1)[:, None]
        expected = fill * self.expected[..., None] + (1 - fill) * self.within[..., None]

        # The fit takes noise from the scales that the regressors have, and spreads it over those scales.
        grams, ridge = _grams(regressors, runs), RIDGE * len(runs[0])
        inverse = np.linalg.inv(grams.sum(0).T + ridge * np.eye(regressors.shape[1])).T.copy()
        shares = np.einsum("ijp,sjkp->sikp", inverse, grams)
        leverage = np.einsum("siip->sp", shares)
        covariance = np.einsum("sikp,scp->ikcp", np.einsum("sijp,jkp->sikp", shares, inverse), expected)
        left = expected * (counts - 2 * leverage)[:, None] + np.einsum("sikp,ikcp->scp", grams, covariance)
        free = np.maximum(counts - leverage, RIDGE)
        residual = np.maximum(self.variances.T @ (left / free[:, None]), RIDGE)

        spread = self.variances.T @ np.einsum("iicp->icp", covariance) * self.correction[..., None]
        # Where the ridge decides a coefficient, the data say nothing about it.
        spread += ridge * (inverse**2).sum(1)[:, None]
        return Expectations(residual, free, np.einsum("sp,skp->kp", free, np.log(residual)), spread)


class Scales(NamedTuple):
    """This judges the residuals of least squares on some regressors, at any number of points."""

    regressors: Array  # (epochs, regressors), without the level
    components: Components
    complete: Expectations  # of a series without gaps

    @classmethod
    def of(cls, bank: Bank, time: np.ndarray, regressors: np.ndarray) -> Self:
        """Do the work that all points share. Call this under `float64`."""
        components, mask = Components.of(bank, time, regressors), np.ones((len(time), 1))
        return cls(regressors, components, components.expectations(regressors, _runs(mask)))

    def errors(self, squares: np.ndarray, mask: np.ndarray) -> Errors:
        """Judge the residuals' `sums_of_squares`, given their (epochs, points or 1) mask."""
        expected = self.complete if mask.all() else self.components.expectations(self.regressors, _runs(mask))
        free = expected.degrees_of_freedom.sum(0)
        variance = np.einsum("sp,skp->kp", squares, 1 / expected.residual) / free + 1e-100
        return Errors(-(expected.log_volume + free * np.log(variance)) / 2, variance, expected.spread, free)


def lone_bank(time: np.ndarray) -> Bank:
    """Return the bank for these epochs, weighted for a series about which no others say anything."""
    bank = Bank.of(time)
    white = ~bank.variances[1:].any(0)
    return bank._replace(log_weights=np.log(np.where(white, WHITE_PRIOR, (1 - WHITE_PRIOR) / (~white).sum())))


def sums_of_squares(values: Array, mask: Array) -> Array:
    """Split the sums of squares of values that are zero in gaps into (scales, points), under `jit`."""
    between = [jnp.ones(len(values)) @ values**2]
    while len(values) > 1:
        values, mask = (sum(_halves(array)) for array in (values, mask))
        between.append(jnp.ones(len(values)) @ (values**2 / jnp.maximum(mask, 1)))
    return jnp.maximum(-jnp.diff(jnp.stack(between), axis=0), 0)


def student_errors(errors: Errors, log_weights: Array) -> tuple[Array, Array]:
    """Average over the bank, and return (regressors, points) standard errors and degrees of freedom.

    They are those of the Student's t whose variance has the same mean and spread, in logarithms.
    """
    weights = softmax(errors.likelihood + log_weights[:, None], axis=0)
    logs = np.log(errors.variance) + np.log(errors.spread)
    mean, square = np.einsum("kp,ikp->ip", weights, logs), np.einsum("kp,ikp,ikp->ip", weights, logs, logs)
    scatter = square - mean**2 + 2 / errors.degrees_of_freedom
    # With fewer than three degrees of freedom, Student's t has no variance.
    return np.exp(mean / 2), np.maximum(2 / scatter, 3)


def _halves(array: Array) -> tuple[Array, Array]:
    """Split rows into the first and the second of each pair. A last row alone is paired with zeros."""
    padded = array.__array_namespace__().pad(array, ((0, len(array) % 2), (0, 0)))
    return padded[::2], padded[1::2]


def _run_sums(sums: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the sums of (..., epochs, points) values over runs of 1, 2, 4, ... epochs, up to all of them."""
    yield sums
    while (rows := sums.shape[-2]) > 1:
        finer, sums = sums, np.empty((*sums.shape[:-2], -(-rows // 2), sums.shape[-1]))
        sums[..., -1, :] = finer[..., -1, :]
        np.add(finer[..., :-1:2, :], finer[..., 1::2, :], out=sums[..., : rows // 2, :])
        yield sums


def _runs(mask: np.ndarray) -> list[np.ndarray]:
    """Return at each scale one over the number of readings in each run, or zero if it has none."""
    return [mask] + [(counts > 0) / np.maximum(counts, 1) for counts in list(_run_sums(mask))[1:]]


def _pair_counts(runs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (scales, patterns) numbers of differences, and their mean of ab / (a + b)."""
    pairs = [(own[:-1:2], own[1::2]) for own in runs[:-1]]
    both = [a * b > 0 for a, b in pairs]
    counts = np.stack([own.sum(0) for own in both])
    totals = [(own / (a + b + ~own)).sum(0) for own, (a, b) in zip(both, pairs, strict=True)]
    return counts, np.stack(totals) / np.maximum(counts, 1)


def _grams(regressors: np.ndarray, runs: list[np.ndarray]) -> np.ndarray:
    """Split the regressors' sums of products into (scales, regressors, regressors, patterns)."""
    later = list(_run_sums(regressors.T[..., None] * runs[0]))[1:]
    between = [np.tensordot(regressors[:, :, None] * regressors[:, None], runs[0], (0, 0))]
    between += [
        np.einsum("iep,jep->ijp", sums * own, sums) for sums, own in zip(later, runs[1:], strict=True)
    ]
    return -np.diff(between, axis=0)


def _expected_squares(memories: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the (scales, 1 + memories) expected sums of squares, for components of unit variance."""
    counts = np.ones((len(time), 1))
    squares: list[list[float]] = []
    # For each run: the variance of its sum, and that sum's covariance with its first and its last reading.
    variance = head = tail = np.ones((len(time), len(memories)))
    while len(counts) > 1:
        length = 2 ** len(squares)
        edges = 2 * length * np.arange(-(-len(counts) // 2))[:, None] + [
            0,
            length - 1,
            length,
            2 * length - 1,
        ]
        start, stop, resume, end = time[np.minimum(edges, len(time) - 1)].T[..., None] / memories
        (a, b), variances, heads, tails = map(_halves, (counts, variance, head, tail))
        cross = tails[0] * heads[1] * np.exp(stop - resume)
        own = (variances[0] * b / a + variances[1] * a / b.clip(1) - 2 * cross) / (a + b)
        squares.append([(b > 0).sum(), *own.sum(0).clip(0)])
        counts, variance = a + b, sum(variances) + 2 * cross
        head, tail = heads[0] + heads[1] * np.exp(start - resume), tails[1] + tails[0] * np.exp(stop - end)
    return np.array(squares)


@jax.jit
def _variances(memories: Array, time: Array, contrasts: Array) -> Array:
    """Return the (1 + memories, columns) variances of contrasts of each component, at unit variance."""

    def advance(carry: tuple[Array, Array], epoch: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        keep, row = epoch
        past = keep[:, None] * carry[0]
        return (past + row, carry[1] + row * (row + 2 * past)), None

    decay = jnp.pad(jnp.exp(-jnp.diff(time, prepend=time[0])[:, None] / memories), ((0, 0), (1, 0)))
    start = jnp.zeros((1 + len(memories), contrasts.shape[1]))
    return jax.lax.scan(advance, (start, start), (decay, contrasts))[0][1]
