"""Our objects as JSON beside plain arrays, in one NumPy archive. Nothing is pickled."""

import dataclasses
import io
import json
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.errors import InputError
from jaxnorm.normalizers.registry import METHODS, method_class

# The only classes that a file can name. Names and fields are part of the file format.
CLASSES = {
    "analysis.baseline": ["Baseline", "PointFits"],
    "analysis.model": ["Model"],
    "analysis.screening": ["Points"],
    "analysis.timeline": ["Timeline"],
    "io.layout": ["Layout"],
    "monitoring.calibration": ["Calibration"],
    "monitoring.changes": ["Changes"],
    "monitoring.detector": ["Detector"],
    "monitoring.noise": ["NoisePrior"],
    "monitoring.shared": ["SharedChart"],
    "normalizers.chain": ["Chain"],
    "normalizers.fitted": ["Labels"],
    "normalizers.stage": ["Stage"],
    **{method_class(key).__module__.removeprefix("jaxnorm."): [name] for key, name in METHODS.items()},
    "normalizers.auto": ["Auto", "Response"],
}
_HOMES = {name: f"jaxnorm.{module}" for module, names in CLASSES.items() for name in names}
_PLAIN = (str, int, float, bool, type(None))
_GAP = np.iinfo(np.int16).min


def pack(thing: Any) -> bytes:
    """The bytes that `unpack` restores `thing` from."""
    arrays: dict[str, Any] = {}
    tree = json.dumps(_encode(thing, arrays)).encode()
    archive = io.BytesIO()
    np.savez(archive, tree=np.frombuffer(tree, np.uint8), **arrays)
    return archive.getvalue()


def unpack(data: bytes) -> Any:
    """The inverse of `pack`."""
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return _decode(json.loads(arrays["tree"].tobytes()), arrays)


def _encode(thing: Any, arrays: dict[str, Any]) -> Any:
    def each(items: Any) -> list:
        return [item if type(item) in _PLAIN else _encode(item, arrays) for item in items]

    def fields(names: Any) -> dict:
        return dict(zip(names, each(getattr(thing, name) for name in names), strict=True))

    kind = type(thing)
    if kind in _PLAIN:
        return thing
    if _HOMES.get(kind.__name__) == kind.__module__:
        names = getattr(thing, "_fields", None) or [field.name for field in dataclasses.fields(thing)]
        return ["class", kind.__name__, fields(names)]
    if kind in (tuple, list):
        return ["tuple", each(thing)]
    if kind is dict:
        return ["dict", dict(zip(thing, each(thing.values()), strict=True))]
    if isinstance(thing, np.generic):
        return thing.item()
    if isinstance(thing, np.ndarray) and thing.dtype != object:
        key = str(len(arrays))
        arrays[key], factor = _compact(thing)
        return ["array", key, factor]
    if isinstance(thing, pd.Timestamp | pd.Timedelta):
        return [kind.__name__, thing.isoformat()]
    if isinstance(thing, pd.DataFrame):
        return ["frame", *each([thing.index, thing.columns, [pd.Index(cells) for _, cells in thing.items()]])]
    if isinstance(thing, pd.Index):
        plain = isinstance(thing.dtype, np.dtype) and thing.dtype != object
        cells = thing.to_numpy() if plain else thing.to_numpy(object, na_value=None).tolist()
        return ["index", *each([cells, list(thing.names)])]
    raise InputError(f"A {getattr(thing, 'name', kind.__name__)} cannot be saved: only built-in models can.")


def _decode(node: Any, arrays: Any) -> Any:
    if not isinstance(node, list):
        return node
    tag, first, *rest = node
    if tag == "class":
        fields = {name: _decode(value, arrays) for name, value in rest[0].items()}
        return getattr(import_module(_HOMES[first]), first)(**fields)
    if tag == "tuple":
        return tuple(_decode(item, arrays) for item in first)
    if tag == "dict":
        return {name: _decode(value, arrays) for name, value in first.items()}
    if tag == "array":
        stored = arrays[first]
        return stored if rest[0] is None else np.where(stored == _GAP, np.nan, stored / rest[0])
    if tag in ("Timestamp", "Timedelta"):
        return getattr(pd, tag)(first)
    first, *rest = (_decode(item, arrays) for item in node[1:])
    if tag == "frame":
        return pd.DataFrame(dict(enumerate(cells.array for cells in rest[1])), first).set_axis(
            rest[0], axis=1
        )
    return pd.Index(first if isinstance(first, np.ndarray) else list(first)).set_names(list(rest[0]))


def _compact(array: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Measurements with a decimal or two in a quarter of the space, if not one bit of them is lost."""
    if array.dtype == float and array.ndim == 2 and array.size > 10_000:
        for factor in (10.0, 100.0):
            if np.array_equal(np.rint(array[-1] * factor) / factor, array[-1], equal_nan=True):
                whole, gap = np.rint(array * factor), np.isnan(array)
                if (((whole / factor == array) & (np.abs(whole) < -int(_GAP))) | gap).all():
                    return np.where(gap, _GAP, whole).astype(np.int16), factor
    return array, None
