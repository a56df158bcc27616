"""A folder's model is replaced only by one that has all its readings and events."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from jaxnorm import io, storage
from jaxnorm.analysis.judge import Points
from jaxnorm.analysis.model import Model, Partition
from jaxnorm.analysis.output import MODEL, Destination
from jaxnorm.analysis.saving import read_model
from jaxnorm.analysis.timeline import Timeline
from jaxnorm.errors import InputError
from jaxnorm.storage import format1


def check_succeeds(
    folder: Destination, model: Model, partitions: Sequence[Partition], timeline: Timeline
) -> None:
    """Refuse to go back, as a run from an old copy of the model would.

    Args:
        folder: Where the run will write. It is locked.
        model: What the run started from.
        partitions: All that it will keep.
        timeline: Their epochs, and the events.
    """
    if folder.advancing or not (path := folder.final / MODEL).is_file():
        return
    archive = storage.read_archive(path)
    if archive.kind != "analysis":
        return
    theirs: Iterator[format1.SavedPoints | Points]
    if archive.format == 1:
        saved = format1.read_analysis(archive)
        epochs, theirs, events = saved.epochs, (part.read() for part in saved.parts), None
    else:
        held = read_model(archive)
        epochs, theirs = held.timeline.epochs, (part.load() for part in held.partitions)
        events = held.timeline.logbook.missing_from(model.timeline.logbook, timeline.logbook)
    # A bit for each reading keeps this small at a million points.
    rows, hashes, bits = timeline.epochs.get_indexer(epochs), [], []
    for points in (partition.load() for partition in partitions):
        hashes.append(io.hash_ids(points.ids))
        bits.append(np.packbits(~np.isnan(points.values[rows]) & (rows >= 0)[:, None], axis=0))
    known, kept = pd.Index(np.concatenate(hashes)), np.pad(np.hstack(bits), ((0, 0), (0, 1)))
    for own in theirs:
        had = np.unpackbits(kept[:, known.get_indexer(io.hash_ids(own.ids))], axis=0, count=len(epochs))
        if (lost := ~np.isnan(own.values) & (had == 0)).any():
            epoch, point = np.argwhere(lost)[-1]
            raise _refusal(folder, f"the reading of {io.listed([own.ids[point]])} at {epochs[epoch]}")
    if events is not None and len(events):
        raise _refusal(folder, f"the {events['event'].iloc[0]} event of {events['date'].iloc[0]:%Y-%m-%d}")


def _refusal(folder: Destination, lost: str) -> InputError:
    return InputError(
        f"{io.printable(folder.final / MODEL)} has {lost}, which this run's model lacks, so it will not be "
        "replaced. Monitor from that model, or choose another folder with --out."
    )
