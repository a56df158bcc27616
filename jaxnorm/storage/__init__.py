"""Model files hold plain values only, so they depend on no class's name, and reading one runs no code."""

from jaxnorm.storage.archive import FORMAT, Archive, StoredPart, read_archive, reporting_damage, write_archive
from jaxnorm.storage.files import load_normalizer, save_normalizer
from jaxnorm.storage.mappings import (
    can_save,
    chain_from_mapping,
    chain_to_mapping,
    fitted_from_mapping,
    fitted_to_mapping,
    normalizer_from_mapping,
    normalizer_to_mapping,
)
from jaxnorm.storage.packing import pack, unpack

__all__ = [
    "FORMAT",
    "Archive",
    "StoredPart",
    "can_save",
    "chain_from_mapping",
    "chain_to_mapping",
    "fitted_from_mapping",
    "fitted_to_mapping",
    "load_normalizer",
    "normalizer_from_mapping",
    "normalizer_to_mapping",
    "pack",
    "read_archive",
    "reporting_damage",
    "save_normalizer",
    "unpack",
    "write_archive",
]
