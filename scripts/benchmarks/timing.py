"""Time us and a peer in the same run."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from joblib import Parallel, delayed

CORES = os.cpu_count() or 1


class Timing(NamedTuple):
    """Seconds for the first call, which compiles, and for the best later one; and what it returned."""

    first: float
    warm: float
    outcome: Any


class Row(NamedTuple):
    """One line of the table. `peer_seconds` is for the whole job, scaled up if it was timed on a sample."""

    job: str
    peer: str
    ours: Timing
    peer_seconds: float
    accuracy: str


def timed(job: Callable[[], Any], repeats: int = 2) -> Timing:
    """Run `job` once cold and `repeats` times warm."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        outcome = job()
        seconds.append(time.perf_counter() - start)
    return Timing(seconds[0], min(seconds[1:] or seconds), outcome)


def on_all_cores(job: Callable[[Any], Any], items: Sequence[Any]) -> tuple[float, list[Any]]:
    """Seconds per item, and the outcomes, of a peer's loop split over a warm process on each core."""

    def loop(share: Sequence[Any]) -> tuple[float, list[Any]]:
        job(share[0])
        start = time.perf_counter()
        outcomes = [job(item) for item in share]
        return time.perf_counter() - start, outcomes

    size = -(-len(items) // CORES)
    shares = Parallel(CORES)(delayed(loop)(items[i : i + size]) for i in range(0, len(items), size))
    busy = sum(seconds for seconds, _ in shares) / CORES
    return busy / len(items), [outcome for _, outcomes in shares for outcome in outcomes]
