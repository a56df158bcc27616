"""Each point's noise: how large it is, and how long it remembers."""

from typing import NamedTuple

import numpy as np

from jaxnorm.core.arrays import Array, Arrays
from jaxnorm.core.blocks import filter_width, map_blocks
from jaxnorm.monitoring.residuals import Clock
from jaxnorm.numerics.kalman import Noise, noise_evidence
from jaxnorm.numerics.mixture import prevalence

# The coloured share of the variance, its time constant in epochs, and the level's random walk per epoch.
_MODELS = np.array(
    [(0, 1, walk) for walk in (0, 1e-4, 1e-3, 0.01, 0.05, 0.3)]
    + [(1, memory, 0) for memory in (0.4, 0.6, 0.85, 1.15, 1.6, 2.5, 5, 15, 100)]
    + [(0.25, 3, 0), (0.6, 3, 0), (0.15, 12, 0), (0.4, 12, 0), (0.75, 12, 0)]
    + [(0.25, 3, 3e-3), (0.4, 12, 1e-3), (1, 1.15, 0.02), (1, 2.5, 0.02)]
)


def _slowness(share: np.ndarray, memory: np.ndarray, walk: np.ndarray) -> np.ndarray:
    """The power of the noise at a period of 40 epochs, over that at a period of 4."""
    kept, cosine = np.exp(-1 / memory), np.cos(2 * np.pi / np.array([[40], [4]]))
    power = 1 - share + share * (1 - kept**2) / (1 + kept**2 - 2 * kept * cosine) + walk / (2 - 2 * cosine)
    return power[0] / power[1]


_MODELS = _MODELS[np.argsort(_slowness(*_MODELS.T))]
MODELS = Noise(1 - _MODELS[:, 0] + 1e-6, *_MODELS.T)
# Noise that is slower than thought causes false alarms, so take this quantile of what the data allow.
CAUTION = 0.6
# Readings that are hours apart share their weather, and no baseline holds every storm. Their noise is taken
# to be at least as slow as this model, whatever the baseline shows.
DENSE_DAYS = 0.25
DENSE_MODEL = _MODELS.tolist().index([0.4, 12, 0])


class NoisePrior(NamedTuple):
    """What a structure's points say about one another's noise."""

    shares: Array  # how common each of the models is
    center: Array  # of the log variances
    spread: Array  # their variance between points
    points: Array

    @classmethod
    def learn(cls, residuals: np.ndarray, clock: Clock) -> "NoisePrior":
        """From the sampled points' residuals in the baseline."""
        evidence, sigmas = _evidence(residuals, clock)
        shares = prevalence(evidence, np.ones(len(_MODELS)))
        _, log_variance, error = _choose(evidence, sigmas, shares, residuals)
        # One imagined point of quite another size keeps a few points from seeming alike by chance.
        spread = (max(log_variance.var() * len(error) - error.sum(), 0) + 0.3) / len(error)
        return cls(shares, log_variance.mean(), spread, len(error))

    def evidence(self, residuals: np.ndarray, clock: Clock) -> np.ndarray:
        """Each point's log likelihood, whichever model its noise follows."""
        return np.logaddexp.reduce(np.log(self.shares)[:, None] + _evidence(residuals, clock)[0])

    def fit(self, residuals: np.ndarray, clock: Clock) -> Arrays:
        """Each point's noise `model`, its `sigma`, and the `freedom` with which that is known."""
        model, log_variance, error = _choose(*_evidence(residuals, clock), self.shares, residuals)
        pull, most = error / (error + self.spread), 2 * np.sqrt(error)
        log_variance = log_variance + (pull * (self.center - log_variance)).clip(-most, most)
        error = (1 - pull) * error + pull**2 * (self.spread + error) / self.points
        return {"model": model.astype(np.int8), "sigma": np.exp(log_variance / 2), "freedom": 2 / error}


def white_noise(residuals: np.ndarray) -> Arrays:
    """The plainest model, with a size that steps and drifts do not affect."""
    jumps = np.abs(np.diff(residuals, axis=0))
    sigma = np.nansum(jumps, 0) / np.maximum((jumps >= 0).sum(0), 1) / 1.13 + 1e-30
    return {"model": np.zeros(len(sigma), np.int8), "sigma": sigma}


def noise_of(state: Arrays) -> Noise:
    """The filter's settings for each point."""
    return Noise(*(setting[state["model"]] for setting in MODELS))


def _evidence(residuals: np.ndarray, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    clock = clock.baseline()

    def weigh(values: np.ndarray) -> tuple[Array, Array]:
        observed = ~np.isnan(values)
        if (observed == observed[:, :1]).all():
            observed = observed[:, :1]
        return noise_evidence(MODELS, values, observed, clock.step, clock.time)

    evidence, sigmas = map_blocks(weigh, residuals[: clock.fitted], filter_width(*residuals.shape))
    evidence[: DENSE_MODEL * (clock.interval_days < DENSE_DAYS)] = -np.inf
    return evidence, sigmas


def _choose(
    evidence: np.ndarray, sigmas: np.ndarray, shares: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's model, its log variance, and the variance of that."""
    posterior = np.cumsum(shares[:, None] * np.exp(evidence - evidence.max(0)), axis=0)
    model = (posterior < CAUTION * posterior[-1]).sum(0)
    count = np.maximum(np.isfinite(residuals).sum(0) - 4, 2)
    return model, 2 * np.log(np.take_along_axis(sigmas, model[None], 0)[0]), 2 / count
