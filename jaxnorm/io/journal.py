"""Moving staged files into their folder, such that a kill at any step loses nothing.

The staged files and a journal are flushed to disk first. Then one rename, of the model if there is one,
commits the run. A run that stopped before that rename is discarded. One that stopped after it is finished
from the journal, by itself or by the next run. No file is moved aside, so no name is ever without its file.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jaxnorm.io.manifest import MANIFEST, entries, fingerprint, is_among, read_manifest

MODEL = "model.jaxnorm"
STAGING = ".jaxnorm-staging-"
_JOURNAL = ".journal"
_DRAFT = ".draft"


class _Journal(NamedTuple):
    """The file whose move is the commit, and the present fingerprint of each file that is to go."""

    first: str
    replaced: dict[str, str | None]
    removed: dict[str, str | None]


def commit(staging: Path, out: Path, written: list[str], keep: list[Path], group: str) -> None:
    """Write the journal and move the first file. The files in `keep` are never removed as outdated."""
    earlier, fresh = read_manifest(out), entries((staging / name for name in written), group)
    present = {name: fingerprint(out / name) for name in {*written, *(e["name"] for e in earlier.values())}}
    others = {m: e for m, e in earlier.items() if e["name"] not in written and present[e["name"]] == m}
    kept = {m: e for m, e in others.items() if e["group"] != group or is_among(out / e["name"], keep)}
    outdated = [entry["name"] for mark, entry in others.items() if mark not in kept]
    for name in (*written, *outdated):
        if (out / name).exists():
            # Windows refuses this while another program has the file open, and it is not too late to stop.
            (out / name).replace(out / name)
    for name in written:
        _flush(staging / name)
    first = MODEL if MODEL in written else next(iter(written), MANIFEST)
    _write(staging, staging / MANIFEST, kept | fresh)
    replaced, removed = ({name: present[name] for name in names} for names in (written, outdated))
    _write(staging, staging / _JOURNAL, _Journal(first, replaced, removed)._asdict())
    _write(staging, out / MANIFEST, earlier | fresh)  # both are ours, even if the journal is lost
    (staging / first).replace(out / first)


def is_committed(staging: Path) -> bool:
    """Tell whether a staging folder's first file has moved, while others may not have."""
    journal = _read_journal(staging)
    return journal is not None and not (staging / journal.first).exists()


def settle(staging: Path, out: Path) -> None:
    """Finish a committed run, and remove its staging folder in any case. This can be repeated at any step."""
    if (journal := _read_journal(staging)) and is_committed(staging):
        _flush_folder(out)
        # Between a kill and the next run, the user may have edited a file or put another in its place.
        for name, old in journal.replaced.items():
            if (staging / name).exists() and fingerprint(out / name) in (old, None):
                (staging / name).replace(out / name)
        for name, old in journal.removed.items():
            if old and fingerprint(out / name) == old:
                (out / name).unlink()
        _flush_folder(out)
        if (staging / MANIFEST).exists():
            (staging / MANIFEST).replace(out / MANIFEST)
            _flush_folder(out)
    # The journal goes first, or a folder that has lost its first file would seem committed.
    (staging / _JOURNAL).unlink(missing_ok=True)
    _flush_folder(staging)
    shutil.rmtree(staging, ignore_errors=True)


def recover(out: Path) -> None:
    """Settle whatever killed runs have left. The caller holds the folder's lock."""
    abandoned = [folder for folder in out.glob(f"{STAGING}*") if folder.is_dir() and not folder.is_symlink()]
    models = [folder / MODEL for folder in abandoned if (folder / MODEL).is_file()]
    if models and not (out / MODEL).exists():
        _rescue(max(models, key=lambda model: model.stat().st_mtime_ns).parent, out)
    for folder in abandoned:
        settle(folder, out)


def _rescue(staging: Path, out: Path) -> None:
    """Publish the folder's only model, with those of its tables that were complete.

    A first run may be killed just before its commit, and release 0.1.0 moved the old model aside before it.
    """
    manifest = read_manifest(out) | entries([staging / MODEL], "results")
    _write(staging, out / MANIFEST, manifest)
    # With a journal, the model's move commits the rest. Without one, the model is the last to leave.
    for file in [] if _read_journal(staging) else sorted(set(staging.iterdir()) - {staging / MODEL}):
        target = out / file.name
        if fingerprint(file) in manifest and (not target.exists() or fingerprint(target) in manifest):
            file.replace(target)
    _flush(staging / MODEL)
    (staging / MODEL).replace(out / MODEL)
    _flush_folder(out)


def _read_journal(staging: Path) -> _Journal | None:
    try:
        saved = json.loads((staging / _JOURNAL).read_bytes())
        files = ({Path(name).name: old for name, old in saved[f].items()} for f in _Journal._fields[1:])
        return _Journal(Path(saved["first"]).name, *files)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _write(staging: Path, target: Path, content: object) -> None:
    draft = staging / _DRAFT
    draft.write_text(json.dumps(content, indent=1, sort_keys=True))
    _flush(draft)
    draft.replace(target)
    _flush_folder(target.parent)


def _flush(path: Path, flags: int = os.O_RDWR) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        _flush(folder, os.O_RDONLY)
