"""Find the errors of least-squares estimates under the bank of noise settings, without a filter.

The residuals are split into differences between the means of neighbouring runs of 1, 2, 4, ... epochs (Haar
wavelets), which are nearly independent under every setting. Their sum of squares at each scale, against its
expected value, gives each setting's likelihood in the manner of Whittle's.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array
from jaxnorm.core.linalg import invert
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


class Scales(NamedTuple):
    """This is what each setting implies for a series without gaps."""

    expected: Array  # (scales, settings) the mean variance of a scale's differences, where s² is 1
    within: Array  # (scales, settings) the same over all finer scales
    readings: Array  # (scales,) the mean of ab / (a + b), for runs of a and b readings
    correction: Array  # (regressors, settings) a coefficient's exact variance over its sum across scales

    @classmethod
    def of(cls, bank: Bank, time: np.ndarray, regressors: np.ndarray) -> Self:
        """Work them out for (epochs, regressors) columns, which are fitted beside a level."""
        centred = regressors - regressors.mean(0)
        gram = centred.T @ centred + RIDGE * len(time) * np.eye(centred.shape[1])
        contrasts = centred @ np.linalg.inv(gram)
        pairs = list(_differences(contrasts[..., None], np.ones((len(time), 1))))
        counts = np.array([(readings > 0).sum() for _, readings in pairs])[:, None]
        totals = _expected_squares(bank.memories, time) @ bank.variances
        within = np.vstack([totals[:1] / counts[0], (totals.cumsum(0) / counts.cumsum(0))[:-1]])
        summed = np.stack([(own**2).sum((0, 2)) for own, _ in pairs], axis=1) @ (totals / counts)
        exact = np.asarray(_variances(bank.memories, time, contrasts)).T @ bank.variances
        readings = np.array([readings.sum() for _, readings in pairs]) / counts[:, 0]
        return cls(totals / counts, within, readings, exact / np.where(summed > 0, summed, 1))

    def errors(self, regressors: Array, residuals: Array, mask: Array) -> Errors:
        """Judge the (epochs, points) residuals of least squares, which are zero in gaps. This can be traced.

        `mask` is (epochs, points), or a single column if there are no gaps.
        """
        squares = jnp.stack([(own[:, 0] ** 2).sum(0) for own, _ in _differences(residuals[:, None], mask)])
        pairs = list(_differences(regressors[..., None] * mask[:, None], mask))
        grams = jnp.stack([(own[:, :, None] * own[:, None]).sum(0) for own, _ in pairs])
        counts = jnp.stack([(readings > 0).sum(0, dtype=float) for _, readings in pairs])

        # The mean of a run with gaps also varies by which of its readings were taken.
        taken = jnp.stack([readings.sum(0) for _, readings in pairs]) / jnp.maximum(counts, 1)
        fill = jnp.minimum(taken / self.readings[:, None], 1)[:, None]
        expected = fill * self.expected[..., None] + (1 - fill) * self.within[..., None]

        # The fit takes noise from the scales that the regressors have, and spreads it over those scales.
        inverse = invert(grams.sum(0) + RIDGE * len(mask) * jnp.eye(regressors.shape[1])[..., None])
        shares = _contract("ijp,sjkp->sikp", inverse, grams)
        leverage = jnp.einsum("siip->sp", shares)
        moved = _contract("stp,tkp->skp", _contract("sijp,tjip->stp", shares, shares), expected)
        free = jnp.maximum(counts - leverage, RIDGE)
        left = jnp.maximum(expected * (counts - 2 * leverage)[:, None] + moved, RIDGE * expected)
        left = left / free[:, None]

        total = free.sum(0)
        variance = (squares[:, None] / left).sum(0) / total + 1e-300
        likelihood = -((free[:, None] * jnp.log(left)).sum(0) + total * jnp.log(variance)) / 2
        spread = _contract("sip,skp->ikp", _contract("sijp,jip->sip", shares, inverse), expected)
        return Errors(likelihood, variance, spread * self.correction[..., None], total)


def lone_bank(time: np.ndarray) -> Bank:
    """Return the bank for these epochs, weighted for a series about which no others say anything."""
    bank = Bank.of(time)
    white = ~bank.variances[1:].any(0)
    return bank._replace(log_weights=np.log(np.where(white, WHITE_PRIOR, (1 - WHITE_PRIOR) / (~white).sum())))


def student_errors(errors: Errors, log_weights: Array) -> tuple[Array, Array]:
    """Average over the bank, and return (regressors, points) standard errors and degrees of freedom.

    They are those of the Student's t whose variance has the same mean and spread, in logarithms.
    """
    weights = jax.nn.softmax(errors.likelihood + log_weights[:, None], axis=0)
    logs = jnp.log(errors.variance) + jnp.log(jnp.maximum(errors.spread, 1e-300))
    mean = (weights * logs).sum(1)
    scatter = (weights * (logs - mean[:, None]) ** 2).sum(1) + 2 / errors.degrees_of_freedom
    # With fewer than three degrees of freedom, Student's t has no variance.
    return jnp.exp(mean / 2), jnp.maximum(2 / scatter, 3)


def _contract(subscripts: str, left: Array, right: Array) -> Array:
    """Do an `einsum` by broadcasting, since XLA is slow at tiny products that are batched over points."""
    *inputs, output = subscripts.replace("->", ",").split(",")
    axes = sorted(set("".join(inputs)) - set(output)) + list(output)
    first, second = (
        jnp.expand_dims(
            array.transpose([own.index(axis) for axis in axes if axis in own]),
            [place for place, axis in enumerate(axes) if axis not in own],
        )
        for array, own in zip((left, right), inputs, strict=True)
    )
    return (first * second).sum(tuple(range(len(axes) - len(output))))


def _halves(array: Array) -> tuple[Array, Array]:
    """Split rows into the first and the second of each pair. A last row alone is paired with zeros."""
    padding = [(0, len(array) % 2)] + [(0, 0)] * (array.ndim - 1)
    paired = array.__array_namespace__().pad(array, padding).reshape(-1, 2, *array.shape[1:])
    return paired[:, 0], paired[:, 1]


def _differences(sums: Array, counts: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each scale's orthonormal differences of (epochs, columns, points) values, and ab / (a + b)."""
    while len(sums) > 1:
        (first, second), (a, b) = _halves(sums), _halves(counts)
        sums, counts = first + second, a + b
        norm = 1 / (a * b * counts).clip(1) ** 0.5
        yield first * (b * norm)[:, None] - second * (a * norm)[:, None], (a * b * norm) ** 2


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
