"""The model file: a zip of `format.json`, `model.npz`, and `points/N.npz` for each part of the points."""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxnorm import __version__
from jaxnorm.analysis.model import InMemory, Model
from jaxnorm.analysis.packing import pack, unpack
from jaxnorm.analysis.screening import Points
from jaxnorm.errors import InputError
from jaxnorm.normalizers.fitted import Fitted
from jaxnorm.storage import load_normalizer, read_archive, save_normalizer

FORMAT = 1
# The points of a larger file stay in it, and are read part by part.
LOADED_BYTES = 100 * 2**20


@dataclass(frozen=True)
class InFile:
    """Points in a file of their own, or in a member of a model file that has this checksum."""

    path: Path
    member: str | None = None
    checksum: int = 0

    def packed(self) -> bytes:
        """As they are stored."""
        if self.member is None:
            return self.path.read_bytes()
        with _opened(self.path) as archive:
            if self.checksum != archive.getinfo(self.member).CRC:
                raise InputError(f"{self.path} has changed since the model was loaded. Load it again.")
            return archive.read(self.member)

    def load(self) -> Points:
        return unpack(self.packed())


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a fitted built-in normalizer, or a `Result.model`, to one file, whole or not at all."""
    if isinstance(model, Model):
        packed, shelves = pack(replace(model, shelves=())), model.shelves
    elif isinstance(model, Fitted):
        save_normalizer(model, path)
        return
    else:
        raise InputError(
            f"A {type(model).__name__} cannot be saved: only a fitted built-in model or `Result.model` can."
        )
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".jaxnorm-") as folder:
        draft = Path(folder, "model")
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                header = {"format": FORMAT, "written_by": __version__, "parts": len(shelves)}
                archive.writestr(zipfile.ZipInfo("format.json"), json.dumps(header))
                archive.writestr(zipfile.ZipInfo("model.npz"), packed)
                for number, shelf in enumerate(shelves):
                    data = shelf.packed() if isinstance(shelf, InFile) else pack(shelf.load())
                    archive.writestr(zipfile.ZipInfo(_member(number)), data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def load(path: str | os.PathLike) -> Any:
    """Read what `save` wrote. No code in the file is run."""
    path, stored = Path(path).absolute(), read_archive(path)
    if stored.kind == "normalizer":
        return load_normalizer(stored)
    with _opened(path):
        model = unpack(stored.packed)
        shelves = shelves_of(path, len(stored.parts), path)
        if path.stat().st_size > LOADED_BYTES:
            return replace(model, shelves=shelves)
        return replace(model, shelves=[InMemory(shelf.load()) for shelf in shelves])


def shelves_of(path: Path, parts: int, final: Path) -> list[InFile]:
    """The parts of the model file at `path`, for when it has moved to `final`."""
    with _opened(path) as archive:
        return [InFile(final, _member(n), archive.getinfo(_member(n)).CRC) for n in range(parts)]


def _member(number: int) -> str:
    return f"points/{number}.npz"


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(
            f"There is no model file {path}. Name the model.jaxnorm of an earlier run."
        ) from error
    except (
        zipfile.BadZipFile,
        OSError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        NotImplementedError,
    ) as error:
        raise InputError(
            f"{path} is not a jaxnorm model, or is truncated or damaged ({error}). "
            "Restore it from a copy, or run the analysis again."
        ) from error
