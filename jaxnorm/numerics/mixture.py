"""Let points share what they know: how common each of several models is among them."""

import numpy as np


def prevalence(evidence: np.ndarray, prior: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """The models' shares that make (models, points) log likelihoods most likely, by EM.

    `prior` counts as `strength` further points, which keeps a lone point from convincing itself.
    """
    prior = prior / prior.sum()
    likelihood = np.exp(evidence - evidence.max(0))
    shares = prior
    for _ in range(min(30, evidence.shape[1])):
        counts = shares * (likelihood @ (1 / (shares @ likelihood + 1e-300)))
        shares = (counts + strength * prior) / (counts.sum() + strength)
    return shares
