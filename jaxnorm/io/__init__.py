"""Reading users' files as they are, and writing results laid out like them. Nothing here imports JAX."""

from jaxnorm.io.cube import is_cube, like
from jaxnorm.io.dates import has_time_of_day
from jaxnorm.io.displacement import as_source, open_displacement, read_displacement, read_whole
from jaxnorm.io.environment import read_environment
from jaxnorm.io.events import read_events
from jaxnorm.io.layout import Chunk, Layout, attributes_of, hash_ids, layout_of
from jaxnorm.io.manifest import results_format
from jaxnorm.io.names import Unclear, listed, printable, require
from jaxnorm.io.quantities import Quantity, quantities_of
from jaxnorm.io.source import Part, Source, check_points, drivers_of, paths_of
from jaxnorm.io.staging import Receipt, staged_output
from jaxnorm.io.writers import FORMATS, check_format, join_pieces, write_series_piece, write_table_piece

__all__ = [
    "FORMATS",
    "Chunk",
    "Layout",
    "Part",
    "Quantity",
    "Receipt",
    "Source",
    "Unclear",
    "as_source",
    "attributes_of",
    "check_format",
    "check_points",
    "drivers_of",
    "has_time_of_day",
    "hash_ids",
    "is_cube",
    "join_pieces",
    "layout_of",
    "like",
    "listed",
    "open_displacement",
    "paths_of",
    "printable",
    "quantities_of",
    "read_displacement",
    "read_environment",
    "read_events",
    "read_whole",
    "require",
    "results_format",
    "staged_output",
    "write_series_piece",
    "write_table_piece",
]
