"""Search for the few regression models that suit a structure's points best.

The search is small and changes shape at every step, so it runs in NumPy, on a sample of points.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxnorm.numerics.folds import fold_moments, in_folds
from jaxnorm.numerics.mixture import prevalence
from jaxnorm.numerics.response import RIDGE, evidence_of, independent_share, terms, without_outliers

SHORTLIST = 12
# A response may bend at these quantiles of its driver.
KNOT_QUANTILES = (0.06, 0.14, 0.28, 0.5, 0.72, 0.9)
# Log prior odds against each further term.
PENALTY = 2.0
# Taken off each point's evidence for each term: the best of many candidates looks better than it is.
CHARGE = 1.5
EPOCHS_PER_TERM = 8
MOST_TERMS = 24
ROUNDS = 40
BEAM = 3

# A term is a source (a driver at some lag) and the number of its knot, with 0 for the straight term.
Term = tuple[int, int]
Candidate = frozenset[Term]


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

    def run(self, y: np.ndarray, mask: np.ndarray) -> tuple[list[Candidate], np.ndarray]:
        """The shortlist, and each of its candidates' share of the points."""
        count = self.sources.shape[1]
        bank = [(source, number) for source in range(count) for number in range(len(KNOT_QUANTILES) + 1)]
        column = {term: 2 + place for place, term in enumerate(bank)}
        features = np.column_stack([self.line, terms(self.sources, **self.table(bank))])
        y, share, likeness = _cleaned(
            features[:, [0, 1, *(column[term] for term in self._flexible())]], y, mask
        )
        parts = in_folds(features)
        # Blocks of time flatter a useless term a little, and far more so if the points share their noise.
        charge = CHARGE + PENALTY * likeness
        grams, moments = parts.transpose(0, 2, 1) @ parts, fold_moments(features, y).transpose(1, 0, 2)

        def evidence_for(batch: list[Candidate]) -> np.ndarray:
            members = np.array([[0, 1, *sorted(column[term] for term in candidate)] for candidate in batch])
            own, target = grams[:, members[:, :, None], members[:, None]], moments[:, members]
            inverse = np.linalg.inv(own.sum(0) - own + RIDGE * np.eye(members.shape[1]))
            fit = inverse @ (target.sum(0) - target)
            heldout = (y**2).sum(0) + (fit * (own @ fit - 2 * target)).sum((0, 2))
            whole = np.linalg.inv(own.sum(0) + RIDGE * np.eye(members.shape[1])) @ target.sum(0)
            fitted = (y**2).sum(0) - (whole * target.sum(0)).sum(1)
            return evidence_of(heldout, fitted, mask.sum(0) * share) - charge * len(batch[0])

        plain = frozenset({(0, 0)})
        evidence: dict[Candidate, np.ndarray] = {}
        explored: set[Candidate] = set()
        best, fresh = [], {frozenset(), plain, *self._moves(frozenset())}
        for _ in range(ROUNDS):
            for size in {len(candidate) for candidate in fresh}:
                batch = sorted((candidate for candidate in fresh if len(candidate) == size), key=sorted)
                evidence.update(zip(batch, evidence_for(batch), strict=True))
            best = _ranked(sorted({*best, *fresh}, key=sorted), evidence)[0][: 4 * SHORTLIST]
            beam = [candidate for candidate in best[:SHORTLIST] if candidate not in explored][:BEAM]
            if not beam:
                break
            explored.update(beam)
            fresh = {moved for candidate in beam for moved in self._moves(candidate)} - evidence.keys()
        # Points that are unlike the sample still have the plainest models to fall back on.
        return _ranked(list(dict.fromkeys([frozenset(), plain, *best]))[:SHORTLIST], evidence)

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


def _ranked(
    candidates: list[Candidate], evidence: dict[Candidate, np.ndarray]
) -> tuple[list[Candidate], np.ndarray]:
    prior = np.exp(-PENALTY * np.array([len(candidate) for candidate in candidates]))
    shares = prevalence(np.stack([evidence[candidate] for candidate in candidates]), prior)
    order = np.argsort(-shares.round(9), kind="stable")
    return [candidates[place] for place in order], shares[order]


def _cleaned(features: np.ndarray, y: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """`y` with its gaps and spikes replaced from a flexible fit, each point's share of independent
    observations, and the typical correlation between two points' residuals."""
    grams = np.stack([features.T @ (features * column[:, None]) for column in mask.T])
    inverse = np.linalg.inv(grams + 0.1 * np.eye(features.shape[1]))
    clean = y
    for _ in range(2):
        fitted = features @ (inverse @ ((clean * mask).T @ features)[..., None])[..., 0].T
        residuals = without_outliers((y - fitted) * mask, mask)
        clean = fitted + residuals
    unit = residuals / np.sqrt((residuals**2).sum(0) + 1e-30)
    points = y.shape[1]
    square = (((unit.T @ unit) ** 2).sum() - points) / max(points * (points - 1), 1) - 1 / mask.sum(0).mean()
    return clean, independent_share(residuals), max(square, 0) ** 0.5
