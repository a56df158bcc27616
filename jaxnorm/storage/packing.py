"""Pack trees of plain values as JSON beside their arrays, in one NumPy archive. Nothing is pickled.

A tree is made of dicts with string keys, lists, tuples, scalars, NumPy arrays, and pandas' Timestamp,
Timedelta, Index and DataFrame. A column of one of pandas' own types, such as a categorical, keeps its values
but not that type. In the JSON, everything but a scalar is a list that starts with a tag.
"""

import io
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.errors import InputError

SCALARS = (str, int, float, bool, type(None))
# The int16 that stands for NaN in a compacted array.
GAP = np.iinfo(np.int16).min
SMALLEST_COMPACTED = 10_000


def pack(tree: Any) -> bytes:
    """Return the bytes from which `unpack` restores `tree`. Anything that is not plain is an `InputError`."""
    arrays: dict[str, Any] = {}
    text = json.dumps(_encode(tree, arrays)).encode()
    archive = io.BytesIO()
    np.savez(archive, tree=np.frombuffer(text, np.uint8), **arrays)
    return archive.getvalue()


def unpack(data: bytes, older_tags: Mapping[str, Callable[..., Any]] | None = None) -> Any:
    """Restore a packed tree.

    Args:
        data: What `pack` returned.
        older_tags: For each tag of an earlier format, a function of the node's decoded members.
    """
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:

        def array(key: str, factor: float | None) -> np.ndarray:
            stored = arrays[key]
            return stored if factor is None else np.where(stored == GAP, np.nan, stored / factor)

        def members(nodes: list) -> list:
            return [decode(node) for node in nodes]

        def decode(node: Any) -> Any:
            if isinstance(node, dict):
                return {name: decode(value) for name, value in node.items()}
            if not isinstance(node, list):
                return node
            tag, *rest = node
            if tag in ("list", "tuple"):
                return members(rest[0]) if tag == "list" else tuple(members(rest[0]))
            return builders[tag](*members(rest))

        builders: dict[str, Callable[..., Any]] = {
            "dict": dict,
            "array": array,
            "Timestamp": pd.Timestamp,
            "Timedelta": pd.Timedelta,
            "index": _index,
            "frame": _frame,
            **(older_tags or {}),
        }
        return decode(json.loads(arrays["tree"].tobytes()))


def _encode(thing: Any, arrays: dict[str, Any]) -> Any:
    def each(items: Iterable) -> list:
        return [item if type(item) in SCALARS else _encode(item, arrays) for item in items]

    kind = type(thing)
    if kind in SCALARS:
        return thing
    if kind in (tuple, list):
        return [kind.__name__, each(thing)]
    if kind is dict:
        if not all(isinstance(name, str) for name in thing):
            raise InputError("A dict cannot be saved unless all its keys are strings.")
        return ["dict", dict(zip(thing, each(thing.values()), strict=True))]
    if isinstance(thing, pd.Timestamp | np.datetime64) or thing is pd.NaT:
        return ["Timestamp", pd.Timestamp(thing).isoformat()]
    if isinstance(thing, pd.Timedelta | np.timedelta64):
        return ["Timedelta", str(pd.Timedelta(thing))]
    if isinstance(thing, np.generic) and type(thing.item()) in SCALARS:
        return thing.item()
    if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        key = str(len(arrays))
        arrays[key], factor = _compact(thing)
        return ["array", key, factor]
    if isinstance(thing, pd.DataFrame):
        return ["frame", *each([thing.index, thing.columns, [pd.Index(cells) for _, cells in thing.items()]])]
    if isinstance(thing, pd.Index):
        if isinstance(thing, pd.MultiIndex):
            cells = thing.tolist()
        elif isinstance(thing.dtype, np.dtype) and thing.dtype != object:
            cells = thing.to_numpy()
        else:
            cells = thing.to_numpy(object, na_value=None).tolist()
        return ["index", *each([cells, list(thing.names)])]
    raise InputError(f"A {kind.__name__} cannot be saved: only numbers, text, dates and tables of them can.")


def _index(cells: Any, names: Iterable) -> pd.Index:
    return pd.Index(cells if isinstance(cells, np.ndarray) else list(cells)).set_names(list(names))


def _frame(index: pd.Index, columns: pd.Index, cells: Iterable[pd.Index]) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(column.array for column in cells)), index).set_axis(columns, axis=1)


def _compact(array: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Store measurements with a decimal or two in a quarter of the space, if that changes none of them."""
    if array.dtype == float and array.ndim == 2 and array.size > SMALLEST_COMPACTED:
        for factor in (10.0, 100.0):
            if np.array_equal(np.rint(array[-1] * factor) / factor, array[-1], equal_nan=True):
                whole, gap = np.rint(array * factor), np.isnan(array)
                if (((whole / factor == array) & (np.abs(whole) < -int(GAP))) | gap).all():
                    return np.where(gap, GAP, whole).astype(np.int16), factor
    return array, None
