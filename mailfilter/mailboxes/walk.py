"""Read a path: a file, a folder tree, or `-` for standard input. It only ever reads."""

import os
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mailfilter.errors import UserError
from mailfilter.mailboxes.content import Budget, Place, TooLarge, read_file
from mailfilter.mailboxes.items import Item, Skipped
from mailfilter.mailboxes.labels import is_sent
from mailfilter.mailboxes.special_use import SpecialUse
from mailfilter.mailboxes.stores import HALF_COPIED, is_bookkeeping

NO_PERMISSION = "no permission to read it"
_DEPTH_LIMIT = 50


@dataclass(frozen=True)
class _Way:
    follow_links: bool
    uses: SpecialUse
    above: tuple[int, ...] = ()  # the inodes of the folders that we are in


def require_paths(paths: list[Path]) -> None:
    """One in a folder that we may not enter passes here; reading it gives the better message."""
    for path in paths:
        hidden = path.parent.exists() and not os.access(path.parent, os.X_OK)
        if str(path) != "-" and not os.path.lexists(path) and not hidden:
            raise UserError(f"{path}: no such file or folder")


def read_path(
    path: Path, unpacked_limit: int, follow_links: bool = True, labelled: bool = False
) -> Iterator[Item]:
    """Yield every message under `path`, and an account of all else but a store's own files.

    When the user has `labelled` the path, its own name says nothing, but names inside it still do.
    """
    place = Place(str(path), Budget(unpacked_limit))
    try:
        if str(path) == "-":
            yield from read_file(sys.stdin.buffer, place.enter("-.eml"))
        else:
            uses, absolute = SpecialUse(path), os.path.abspath(path)
            place = place.enter(os.path.basename(absolute) or "/", uses.use_of(absolute))
            above = Path(absolute).parts[-3:-1]  # as in `.Sent/cur/*`
            place = replace(place, is_sent=place.is_sent or any(map(is_sent, above)))
            if labelled:
                place = replace(place, role=None, folder_role=None)
            yield from _entry(str(path), None, place, _Way(follow_links, uses))
    except TooLarge:
        cause = "it unpacks to more than limits.unpacked_size; raise that, or unpack it first"
        yield Skipped(str(path), cause, failure=True)


def _entry(name: str, folder: int | None, place: Place, way: _Way) -> Iterator[Item]:
    """Each entry is opened through its folder's descriptor, so none can be swapped for a link."""
    follow = way.follow_links
    try:
        mode = os.stat(name, dir_fd=folder, follow_symlinks=follow).st_mode
        named_pipe = stat.S_ISFIFO(mode) and follow and folder is None  # as from `<(zcat ...)`
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or named_pipe):
            yield Skipped(
                place.source,
                "links are not followed" if stat.S_ISLNK(mode) else "not a file or folder",
            )
            return
        flags = os.O_RDONLY | (0 if follow else os.O_NOFOLLOW | os.O_NONBLOCK)
        descriptor = os.open(name, flags, dir_fd=folder)
    except OSError as error:
        cause = NO_PERMISSION if isinstance(error, PermissionError) else str(error.strerror).lower()
        yield Skipped(place.source, cause, failure=True)
        return
    try:
        if stat.S_ISDIR(mode):
            yield from _folder(descriptor, place, way)
        else:
            with open(descriptor, "rb", closefd=False) as file:
                yield from read_file(file, place)
    finally:
        os.close(descriptor)


def _folder(descriptor: int, place: Place, way: _Way) -> Iterator[Item]:
    inode = os.fstat(descriptor).st_ino
    if inode in way.above or len(way.above) > _DEPTH_LIMIT:
        yield Skipped(place.source, "folders loop or are nested too deep")
        return
    with os.scandir(descriptor) as entries:
        names = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
    way = replace(way, above=(*way.above, inode))
    way.uses.enter(Path(place.source), [name for name, _ in names])
    absolute = os.path.abspath(place.source)
    for name, is_folder in names:
        # In a drop, where links are not followed, a dot-file may be a copy that is under way.
        if not is_bookkeeping(name, place.source, is_folder) or (
            way.follow_links and _is_hidden_mbox(name, descriptor)
        ):
            marked = way.uses.use_of(f"{absolute}/{name}")
            yield from _entry(name, descriptor, place.enter(name, marked), way)


def _is_hidden_mbox(name: str, folder: int) -> bool:
    """Some stores start the names of mailboxes with a dot, as other programs do their own files."""
    if not name.startswith(".") or name.endswith(HALF_COPIED):
        return False
    try:
        if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            return False
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with open(descriptor, "rb") as file:
            return file.read(5) == b"From "
    except OSError:
        return False
