"""Search for the few regression models that suit a structure's points best.

The search is small and changes shape at every step, so it runs in NumPy, on a sample of points.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxnorm.core.folds import fold_moments, in_folds
from jaxnorm.numerics.mixture import prevalence
from jaxnorm.numerics.response import evidence_of, independent_share, terms, without_outliers

SHORTLIST = 12
# A response may bend at these quantiles of its driver.
KNOT_QUANTILES = (0.06, 0.14, 0.28, 0.5, 0.72, 0.9)
# Log prior odds against each further term.
PENALTY = 2.0
# Taken off each point's evidence for each term: the best of many candidates looks better than it is.
CHARGE = 1.5
# Prior standard deviations of standardized coefficients.
SLOPE_PRIOR = 1.0
BEND_PRIOR = 0.4
EPOCHS_PER_TERM = 8
MOST_TERMS = 30
ROUNDS = 40
BEAM = 3

# A term is a source (a driver at some lag) and the number of its knot, with 0 for the straight term.
Term = tuple[int, int]
Candidate = frozenset[Term]


class Distributed(frozenset[Term]):
    """A candidate with every lag and many knots, for massive structures with long records."""


def cost(candidate: Candidate) -> int:
    """The choices that were made to arrive at a candidate. A distributed one was not searched for."""
    return 4 if isinstance(candidate, Distributed) else len(candidate)


class Shortlist(NamedTuple):
    """The outcome of a search."""

    candidates: list[Candidate]  # a search ends them with a roomy one, for the thermal coefficient
    shares: np.ndarray  # of the points that each one suits
    noise: float = 0.0  # the quieter points' variance
    trust: float = 1.0  # the weight of a point's own evidence


@dataclass(frozen=True)
class Search:
    """Hill climbing over sets of terms, led by held-out error.

    Attributes:
        line: (epochs, 2) the level and the trend, which every candidate has.
        sources: (epochs, drivers x lags) each driver's values at each lag.
        lags: Sources per driver, the unlagged one included.
    """

    line: np.ndarray
    sources: np.ndarray
    lags: int

    def table(self, chosen: list[Term]) -> dict[str, np.ndarray]:
        """The arguments of `terms` for these."""
        source, number = np.array(chosen, int).reshape(-1, 2).T
        knots = np.quantile(self.sources, KNOT_QUANTILES, axis=0)[number - 1, source]
        return {"source": source, "knot": np.where(number > 0, knots, 0), "bent": (number > 0) * 1.0}

    def run(self, y: np.ndarray, mask: np.ndarray) -> Shortlist:
        """For the sampled points' standardized values."""
        count = self.sources.shape[1]
        bank = [(source, number) for source in range(count) for number in range(len(KNOT_QUANTILES) + 1)]
        column = {term: 2 + place for place, term in enumerate(bank)}
        features = np.column_stack([self.line, terms(self.sources, **self.table(bank))])
        y, share, likeness, noise = _cleaned(
            features[:, [0, 1, *(column[term] for term in self._flexible())]], y, mask
        )
        ridges = ridge(noise, self.table(bank)["bent"])
        parts = in_folds(features)
        # Noise that points share flatters the same useless terms everywhere, at some points more than others.
        trust = 1 - min(likeness, 0.7)
        grams, moments = parts.transpose(0, 2, 1) @ parts, fold_moments(features, y).transpose(1, 0, 2)

        def evidence_for(batch: list[Candidate]) -> np.ndarray:
            members = np.array([[0, 1, *sorted(column[term] for term in candidate)] for candidate in batch])
            own, target = grams[:, members[:, :, None], members[:, None]], moments[:, members]
            prior = np.eye(members.shape[1]) * ridges[members][:, None]
            inverse = np.linalg.inv(own.sum(0) - own + prior)
            fit = inverse @ (target.sum(0) - target)
            heldout = (y**2).sum(0) + (fit * (own @ fit - 2 * target)).sum((0, 2))
            whole = np.linalg.inv(own.sum(0) + prior) @ target.sum(0)
            fitted = (y**2).sum(0) - (whole * target.sum(0)).sum(1)
            return evidence_of(heldout, fitted, mask.sum(0) * share * trust) - CHARGE * cost(batch[0])

        plain = frozenset({(0, 0)})
        evidence: dict[Candidate, np.ndarray] = {}
        distributed = self._distributed()
        explored = set(distributed)
        best: list[Candidate] = []
        fresh = {frozenset(), plain, *distributed, *self._moves(frozenset())}
        for _ in range(ROUNDS):
            for size in {len(candidate) for candidate in fresh}:
                batch = sorted((candidate for candidate in fresh if len(candidate) == size), key=sorted)
                evidence.update(zip(batch, evidence_for(batch), strict=True))
            ranked, shares = _ranked(sorted({*best, *fresh}, key=sorted), evidence)
            # A large candidate slows every point's fit, so it has to be of real use.
            best = [
                c for c, share in zip(ranked, shares, strict=True) if c not in distributed or share > 0.02
            ]
            best = best[: 4 * SHORTLIST]
            beam = [candidate for candidate in best[:SHORTLIST] if candidate not in explored][:BEAM]
            if not beam:
                break
            explored.update(beam)
            fresh = {moved for candidate in beam for moved in self._moves(candidate)} - evidence.keys()
        # Points that are unlike the sample still have the plainest models to fall back on.
        chosen, shares = _ranked(list(dict.fromkeys([frozenset(), plain, *best]))[: SHORTLIST - 1], evidence)
        return Shortlist([*chosen, self._roomy(chosen)], np.append(shares, 0), noise, trust)

    def _roomy(self, ranked: list[Candidate]) -> Candidate:
        """The best candidate with a temperature, given a bend in the cold and a longer lag if it has none."""
        best = next(c for c in ranked if any(source < self.lags for source, _ in c))
        thermal = sorted(term for term in best if term[0] < self.lags)
        more = [] if any(number for _, number in thermal) else [(thermal[0][0], 2)]
        if len({source for source, _ in thermal}) == 1:
            more += [(min(thermal[0][0] + 3, self.lags - 1), 0)]
        return best | set(more[: max(0, len(self.line) // EPOCHS_PER_TERM - len(best))])

    def _distributed(self) -> list[Candidate]:
        others = range(self.lags, self.sources.shape[1], self.lags)
        every = [(source, 0) for source in range(self.lags)]
        every += [(source, number) for source in others for number in range(len(KNOT_QUANTILES))]
        # Frost and sun act on a fast and on a slow part of the structure.
        bent = every + [(source, k) for source in {self.lags * 2 // 5, self.lags * 3 // 4} for k in (2, 4, 5)]
        most = min(MOST_TERMS, len(self.line) // EPOCHS_PER_TERM)
        return [Distributed(chosen) for chosen in (every, bent) if 6 < len(chosen) <= most]

    def _flexible(self) -> list[Term]:
        drivers = range(0, self.sources.shape[1], self.lags)
        lagged = [(source, 0) for source in range(1, self.lags)[::-2]]
        chosen = [(source, 0) for source in drivers] + lagged + [(s, k) for k in (2, 5) for s in drivers]
        return chosen[: max(1, len(self.line) // 5)]

    def _moves(self, candidate: Candidate) -> Iterator[Candidate]:
        """Candidates one step away: a term more or less, a source at another lag, a knot elsewhere."""
        used = {source for source, _ in candidate}
        if len(candidate) < min(MOST_TERMS, max(1, len(self.line) // EPOCHS_PER_TERM)):
            yield from (candidate | {(source, 0)} for source in range(self.sources.shape[1]))
            yield from (candidate | {(s, k + 1)} for s in used for k in range(len(KNOT_QUANTILES)))
        for source, number in candidate:
            if number == 0:
                yield frozenset(term for term in candidate if term[0] != source)
                for other in (source - 1, source + 1):
                    if other // self.lags == source // self.lags:
                        yield frozenset((other if s == source else s, k) for s, k in candidate)
            else:
                rest = candidate - {(source, number)}
                yield rest
                yield from (
                    rest | {(source, k)} for k in (number - 1, number + 1) if k <= len(KNOT_QUANTILES)
                )


def ridge(noise: float, bent: np.ndarray) -> np.ndarray:
    """Penalties for the level, the trend and these terms. They stop nearly equal terms from cancelling with
    large coefficients, which goes wrong outside the baseline's range, and vanish with the noise."""
    return np.append([0, 0], noise / np.where(bent, BEND_PRIOR, SLOPE_PRIOR) ** 2) + 1e-7


def _ranked(
    candidates: list[Candidate], evidence: dict[Candidate, np.ndarray]
) -> tuple[list[Candidate], np.ndarray]:
    prior = np.exp(-PENALTY * np.array([cost(candidate) for candidate in candidates]))
    table = np.stack([evidence[candidate] for candidate in candidates])
    shares = prevalence(table, prior)
    # By how many points each would serve, in logs, so that those far behind still have an order.
    posterior = np.log(shares)[:, None] + table - table.max(0)
    posterior -= np.log(np.exp(posterior).sum(0))
    best = posterior.max(1)
    order = np.argsort(-(best + np.log(np.exp(posterior - best[:, None]).sum(1))).round(6), kind="stable")
    return [candidates[place] for place in order], shares[order]


def _cleaned(
    features: np.ndarray, y: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """`y` with its gaps and spikes replaced from a flexible fit, each point's share of independent
    observations, the typical correlation between two points' residuals, and the quieter ones' variance."""
    grams = np.stack([features.T @ (features * column[:, None]) for column in mask.T])
    inverse = np.linalg.inv(grams + 1e-3 * np.eye(features.shape[1]))
    clean = y
    for _ in range(4):
        fitted = features @ (inverse @ ((clean * mask).T @ features)[..., None])[..., 0].T
        residuals = without_outliers((y - fitted) * mask, mask)
        clean = fitted + residuals
    unit = residuals / np.sqrt((residuals**2).sum(0) + 1e-30)
    points = y.shape[1]
    square = (((unit.T @ unit) ** 2).sum() - points) / max(points * (points - 1), 1) - 1 / mask.sum(0).mean()
    share = independent_share(residuals)
    return clean, share, max(square, 0) ** 0.5, np.quantile((residuals**2).sum(0) / mask.sum(0) / share, 0.1)
