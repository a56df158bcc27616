"""Run one function over a record's parts: on this machine's cores, or on a Dask cluster."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from jaxnorm.core.blocks import in_parallel, single_threaded
from jaxnorm.errors import InputError
from jaxnorm.io import require


@dataclass(frozen=True)
class Engine:
    """Where parts are worked on. Each task may be run twice, so it has to be repeatable."""

    client: Any = None
    progress: bool = False

    def map(self, task: Callable[[Any], Any], parts: Sequence[Any], label: str) -> Iterator[Any]:
        """The outcomes, in the parts' order."""
        outcomes = in_parallel(task, parts) if self.client is None else self._on_cluster(task, parts)
        if not self.progress or len(parts) < 2:
            return outcomes
        from tqdm import tqdm

        return iter(tqdm(outcomes, label, len(parts), leave=False, unit="part", delay=1))

    def _on_cluster(self, task: Callable[[Any], Any], parts: Sequence[Any]) -> Iterator[Any]:
        with warnings.catch_warnings():
            # The shared state goes in the graph, not to `scatter`, so that it outlives any worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self.client.submit(pickle.loads, pickle.dumps(task), pure=False)
            futures = [self.client.submit(partial(_work, part), shared, pure=False) for part in parts]
        futures.reverse()
        try:
            while futures:
                yield futures.pop().result()
        finally:
            self.client.cancel(futures)


def _work(part: Any, task: Callable[[Any], Any]) -> Any:
    with single_threaded():
        return next(in_parallel(task, [part]))


@contextmanager
def engine_for(scheduler: Any, progress: bool) -> Iterator[Engine]:
    """`scheduler` is None for this machine, else a Dask scheduler's address or a `Client`."""
    if not isinstance(scheduler, str):
        yield Engine(scheduler, progress)
        return
    distributed = require("distributed", "Running on a Dask cluster")
    try:
        client = distributed.Client(scheduler, timeout="10s", set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler} ({error}). Check --scheduler.") from error
    with client:
        yield Engine(client, progress)
