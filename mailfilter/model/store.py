"""Versions of the model on disk: a folder each, and a file `current` that names the live one.

Each file is checked against the version's checksums whenever it is read, so nothing that is
damaged or half copied is ever used. Serving needs only the weights and the corrections.
Nothing here unpickles.
"""

import dataclasses
import json
import os
import re
import shutil
import zlib
from pathlib import Path
from typing import NamedTuple

from mailfilter.errors import UserError
from mailfilter.model.version import (
    FORMAT,
    SERVED_FEATURES,
    STARTER,
    Calibration,
    Version,
)
from mailfilter.state import replace_file, shipped, sync_folder, write_private

MANIFEST, WEIGHTS, CORRECTIONS = "model.json", "weights.bin", "corrections.bin"
COUNTS, HELD_OUT, PIPELINE = "counts.bin", "held_out.bin", "pipeline.joblib"
KNOWLEDGE = "knowledge.bin"  # only the starter has it
KEPT_VERSIONS = 3
_ID = re.compile(r"[0-9a-f]{12}")


class BadModel(UserError):
    """A version cannot be served."""


class Stored(NamedTuple):
    version: Version
    folder: Path
    weights: bytes  # and the corrections after them

    def content(self, name: str) -> bytes:
        return _checked_content(self.folder, self.version, name)

    def check_all_files(self) -> None:
        for name, expected in self.version.files.items():
            if _file_checksum(self.folder / name) != expected:
                raise _damaged(self.folder / name)


def current_id(models: Path) -> str:
    try:
        name = (models / "current").read_text("latin-1").strip()
    except FileNotFoundError:
        return STARTER
    except OSError as error:
        if not os.access(models, os.X_OK):  # not a bad model: none of them is ours to read
            raise
        raise BadModel(f"{error.filename}: {error.strerror}") from None
    if name != STARTER and not _ID.fullmatch(name):
        raise BadModel(f"{models / 'current'} does not name a model")
    return name


def read_current(models: Path) -> Stored:
    name = current_id(models)
    return read_starter() if name == STARTER else read(models / name)


def read_starter() -> Stored:
    return read(shipped("models/starter"))


def read_best(models: Path) -> tuple[Stored, str | None]:
    """The current version; if that is bad, the newest good one and what is wrong."""
    try:
        return read_current(models), None
    except BadModel as error:
        problem = str(error)
    for folder in _newest_first(models):
        try:
            return read(folder), problem
        except BadModel:
            continue
    return read_starter(), problem


def read(folder: Path) -> Stored:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT or manifest["feature_version"] not in SERVED_FEATURES:
            raise BadModel(f"{folder} was built by another release of mailfilter")
        if manifest.pop("checksum") != _checksum(manifest):
            raise ValueError
        manifest.pop("held_out", None)  # format 1 had a few rates in place of held_out.bin
        version = Version(**manifest | {"calibration": Calibration(**manifest["calibration"])})
    except OSError as error:
        raise BadModel(f"{error.filename}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise _damaged(folder / MANIFEST) from None
    served = [WEIGHTS, CORRECTIONS] if CORRECTIONS in version.files else [WEIGHTS]
    return Stored(version, folder, b"".join(_checked_content(folder, version, n) for n in served))


def _checked_content(folder: Path, version: Version, name: str) -> bytes:
    try:
        content = (folder / name).read_bytes()
    except OSError as error:
        raise BadModel(f"{error.filename}: {error.strerror}") from None
    if zlib.crc32(content) != version.files.get(name):
        raise _damaged(folder / name)
    return content


def _damaged(path: Path) -> BadModel:
    return BadModel(f"{path} is damaged or not fully copied")


def write(folder: Path, version: Version, files: dict[str, bytes]) -> None:
    manifest = dataclasses.asdict(version) | {
        "files": version.files | {name: zlib.crc32(data) for name, data in files.items()}
    }
    text = json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=1) + "\n"
    folder.mkdir(0o700, exist_ok=True)
    for name, data in (*files.items(), (MANIFEST, text.encode())):
        write_private(folder / name, data)
    sync_folder(folder)


def add(
    models: Path, version: Version, files: dict[str, bytes], rest_from: Stored | None = None
) -> None:
    """Call with the training lock held. It appears whole, and is not live yet."""
    draft = models / ".draft"
    shutil.rmtree(draft, ignore_errors=True)  # a crash may have left links to live files in it
    try:
        write(draft, version, files)
        if rest_from:
            for name in rest_from.version.files.keys() - files.keys():
                _share(rest_from.folder / name, draft / name)
            sync_folder(draft)
        shutil.rmtree(models / version.id, ignore_errors=True)
        draft.rename(models / version.id)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _share(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # not every file system has links
        write_private(target, source.read_bytes())


def make_current(models: Path, name: str) -> None:
    replace_file(models / "current", f"{name}\n".encode())
    older = [folder for folder in _newest_first(models) if folder.name != name]
    # Corrections make versions that share their files, so that damage to one is damage to all.
    independent = [folder for folder in older if not _share_weights(folder, models / name)]
    for folder in older[KEPT_VERSIONS - 1 :]:
        if folder not in independent[:1]:
            shutil.rmtree(folder, ignore_errors=True)


def _share_weights(one: Path, other: Path) -> bool:
    try:
        return (one / WEIGHTS).samefile(other / WEIGHTS)
    except OSError:
        return False


def _newest_first(models: Path) -> list[Path]:
    folders = [path for path in models.glob("*") if _ID.fullmatch(path.name)]
    return sorted(folders, key=lambda folder: -folder.stat().st_mtime_ns)


def _checksum(manifest: dict[str, object]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def _file_checksum(path: Path) -> int:
    checksum = 0
    try:
        with path.open("rb") as file:
            while chunk := file.read(2**18):
                checksum = zlib.crc32(chunk, checksum)
    except OSError as error:
        raise BadModel(f"{path}: {error.strerror}") from None
    return checksum
