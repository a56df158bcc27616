"""Output that appears whole or not at all, and never replaces a file that is not ours."""

import hashlib
import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxnorm.errors import InputError
from jaxnorm.io.files import PathLike
from jaxnorm.io.names import printable

MANIFEST = ".jaxnorm.json"
_STAGING = ".jaxnorm-staging-"
_ABANDONED_SECONDS = 7 * 24 * 3600
_SPAN = 2**22

Manifest = dict[str, dict[str, str]]  # fingerprint of name and content -> its name and group


@contextmanager
def staged_output(
    out_dir: PathLike,
    *,
    inputs: Iterable[PathLike] = (),
    names: Iterable[str] = (),
    replace: Iterable[PathLike] = (),
    group: str = "results",
) -> Iterator[Path]:
    """Yield a folder whose files move to `out_dir` together if the block succeeds. Subfolders are scratch.

    A hidden manifest in `out_dir` records the files that were put there. Only those, unchanged since, are
    ever replaced, or removed because a later run of the same `group` did not write them again.

    Args:
        inputs: Files that must stay as they are, even if an earlier run wrote them.
        names: The files that will be written, so that a clash is refused before the work starts.
        replace: Files that may be replaced whoever wrote them, such as a model that is being advanced.
        group: The kind of run. Files that another kind of run left in the folder stay.
    """
    out = Path(out_dir).expanduser().absolute()
    protected, allowed = list(map(Path, inputs)), list(map(Path, replace))
    created = [folder for folder in (out, *out.parents) if not folder.exists()]
    try:
        out.mkdir(parents=True, exist_ok=True)
        _check(out, names, protected, allowed)
        for old in out.glob(f"{_STAGING}*"):  # left by a run that was killed
            if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
        staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=out))
    except OSError as error:
        raise _unwritable(out, error) from error
    try:
        yield staging
        written = sorted(file.name for file in staging.iterdir() if file.is_file())
        try:
            _check(out, written, protected, allowed)
            _publish(staging, out, written, protected + allowed, group)
        except OSError as error:
            raise _unwritable(out, error) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        for folder in created:
            with suppress(OSError):
                folder.rmdir()


def _unwritable(out: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write to the folder {printable(out)} ({error.strerror}). Close any of its files that are "
        "open in another program, or choose another folder with --out."
    )


def _fingerprint(file: Path) -> str:
    """A hash of the name, the size and the content, which is sampled in a very large file."""
    size = file.stat().st_size
    digest = hashlib.sha256(f"{file.name}/{size}".encode())
    with file.open("rb") as stream:
        for start in [*range(0, size, max(_SPAN, size // 32)), max(0, size - _SPAN)]:
            stream.seek(start)
            digest.update(stream.read(_SPAN))
    return digest.hexdigest()


def _read_manifest(out: Path) -> Manifest:
    try:
        entries = json.loads((out / MANIFEST).read_bytes()).items()
        return {mark: {"name": Path(entry["name"]).name, "group": entry["group"]} for mark, entry in entries}
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _is_ours(file: Path, manifest: Manifest) -> bool:
    return file.is_file() and not file.is_symlink() and _fingerprint(file) in manifest


def _is_among(file: Path, others: list[Path]) -> bool:
    return file.exists() and any(other.exists() and file.samefile(other) for other in others)


def _check(out: Path, names: Iterable[str], inputs: list[Path], allowed: list[Path]) -> None:
    manifest = _read_manifest(out)
    for file in (out / name for name in names):
        if _is_among(file, inputs):
            problem = "is an input of this run"
        elif (file.exists() or file.is_symlink()) and not (
            _is_ours(file, manifest) or _is_among(file, allowed)
        ):
            problem = "was not written by jaxnorm, or has been edited since"
        else:
            continue
        raise InputError(
            f"{printable(file)} {problem}, so it will not be overwritten. "
            "Move it, or choose another folder with --out."
        )


def _publish(staging: Path, out: Path, written: list[str], keep: list[Path], group: str) -> None:
    earlier = _read_manifest(out)
    fresh = {_fingerprint(staging / name): {"name": name, "group": group} for name in written}
    remaining = {
        mark: entry
        for mark, entry in earlier.items()
        if entry["name"] not in written and _is_ours(out / entry["name"], {mark: entry})
    }
    stale = {
        e["name"] for e in remaining.values() if e["group"] == group and not _is_among(out / e["name"], keep)
    }
    aside = Path(tempfile.mkdtemp(prefix=_STAGING, dir=out))  # outlives an undo that is itself cut short

    def record(manifest: Manifest) -> None:
        (aside / MANIFEST).write_text(json.dumps(manifest, indent=1, sort_keys=True))
        (aside / MANIFEST).replace(out / MANIFEST)

    moves = [(out / name, aside / name) for name in (*stale, *written) if (out / name).exists()]
    moves += [(staging / name, out / name) for name in written]
    started = []
    try:
        record(earlier | fresh)  # so that the next run can clear up even if this one is killed halfway
        for origin, target in moves:
            started.append((origin, target))
            origin.replace(target)
    except BaseException:
        for origin, target in reversed(started):
            if not origin.exists():
                target.replace(origin)
        record(earlier)
        aside.rmdir()
        raise
    record({mark: entry for mark, entry in remaining.items() if entry["name"] not in stale} | fresh)
    shutil.rmtree(aside, ignore_errors=True)
