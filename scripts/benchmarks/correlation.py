"""The four coefficients against minepy, SciPy and NumPy."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy import stats

import jaxnorm as jn
from benchmarks.timing import CORES, Row, on_all_cores, timed


def run(quick: bool) -> Iterator[Row]:
    for epochs, points in ((53, 10_000), (300, 2_000)):
        x, values = _simulated(epochs, points)
        sample = list(values.T[: points // (20 if quick else 5)].copy())
        loops = [("Kendall", jn.kendall, "SciPy `kendalltau`", _kendalltau)]
        loops += [("MIC", jn.mic, "minepy", _minepy)] if find_spec("minepy") else []
        for name, measure, peer, one_point in loops:
            seconds, theirs = on_all_cores(partial(one_point, x), sample)
            ours = timed(partial(measure, x, values))
            accuracy = _agreement(ours.outcome[: len(sample)], theirs)
            yield Row(f"{name}, {epochs} epochs x {points:,} points", peer, ours, seconds * points, accuracy)
    for epochs in (53, 300):
        x, values = _simulated(epochs, 100_000)
        for name, measure, peer, vectorized in (
            ("Pearson", jn.pearson, "vectorized NumPy", _pearson),
            ("Spearman", jn.spearman, "SciPy `rankdata` and NumPy", _spearman),
        ):
            theirs = timed(partial(_on_threads, partial(vectorized, x), values), repeats=1)
            ours = timed(partial(measure, x, values))
            accuracy = _agreement(ours.outcome, theirs.outcome)
            yield Row(f"{name}, {epochs} epochs x 100,000 points", peer, ours, theirs.warm, accuracy)


def _simulated(epochs: int, points: int) -> tuple[np.ndarray, np.ndarray]:
    """From no response to a strong one, rounded to 0.1 as real files are."""
    random = np.random.default_rng(epochs)
    x = 12 + 9 * np.sin(np.arange(epochs) / 4.8) + random.normal(0, 3, epochs)
    values = np.outer(x, random.uniform(0, 0.6, points)) + random.normal(0, 2, (epochs, points))
    return x.round(1), values.round(1)


def _on_threads(job: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    with ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(list(pool.map(job, np.array_split(values, CORES, axis=1))))


def _agreement(ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"largest difference {np.abs(ours - theirs).max():.0e}"


def _minepy(x: np.ndarray, y: np.ndarray) -> float:
    from minepy import MINE

    mine = MINE()
    mine.compute_score(x, y)
    return mine.mic()


def _kendalltau(x: np.ndarray, y: np.ndarray) -> float:
    return stats.kendalltau(x, y).statistic


def _pearson(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    x, values = x - x.mean(), values - values.mean(0)
    return x @ values / np.sqrt(x @ x * np.einsum("ep,ep->p", values, values))


def _spearman(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    return _pearson(stats.rankdata(x), stats.rankdata(values, axis=0))
