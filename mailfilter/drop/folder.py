"""What waits in the drop folder, and its place in the order of teaching. Reads no mail."""

import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mailfilter.errors import printable
from mailfilter.examples import Database, drops, labels
from mailfilter.examples.database import transaction
from mailfilter.state import State

_NOT_YET = re.compile(
    r"\..*|.*\.(?:part|tmp|partial|filepart|crdownload)", re.DOTALL | re.IGNORECASE
)
# As the Dovecot hook names its files: TIME-RANDOM-USER.LABEL.eml.
_USER_OF_MOVE = re.compile(r"\d+-\w+-(.+)\.\w+\.eml")


class Extent(NamedTuple):
    size: int
    changed: int  # the latest change of content or name, in nanoseconds
    modified: int  # the latest change of content
    inode: int


def waiting(state: State) -> list[Path]:
    own = {*state.watched, state.done, state.failed}
    entries = (entry for folder in state.watched for entry in _entries(folder))
    paths = (Path(entry.path) for entry in entries if not _NOT_YET.fullmatch(entry.name))
    return [path for path in paths if path not in own]


def mover_of(state: State, path: Path) -> str | None:
    """The user who moved it into or out of Junk."""
    named = _USER_OF_MOVE.fullmatch(path.name)
    return printable(named[1]) if named and path.parent == state.moves else None


def extent(path: Path) -> Extent:
    """Of a file or a whole folder, without following links."""
    size = changed = modified = inode = 0
    pending = [str(path)]
    while pending:
        name = pending.pop()
        try:
            status = os.lstat(name)
        except OSError:
            continue
        changed, modified = max(changed, status.st_ctime_ns), max(modified, status.st_mtime_ns)
        inode = inode or status.st_ino % 2**63  # SQLite's integers are signed
        if stat.S_ISDIR(status.st_mode):
            pending += (entry.path for entry in _entries(name))
        else:
            size += status.st_size
    return Extent(size, changed, modified, inode)


def is_same_input(drop: drops.Drop, now: Extent) -> bool:
    """Whether it is unchanged or has only grown, as opposed to being another of that name."""
    unchanged = (now.size, now.modified) == (drop.size, drop.modified)
    return now.inode == drop.inode and (unchanged or now.size > drop.size)


def give_places(db: Database, state: State) -> None:
    """Call before any teaching, so that what was dropped earlier cannot override it later."""
    known = drops.open_by_path(db, state)
    extents = {path: extent(path) for path in waiting(state)}
    with transaction(db):
        for path in sorted(extents, key=lambda path: (extents[path].changed, path)):
            now = extents[path]
            if path not in known or not is_same_input(known[path], now):
                place = labels.take_place(db)
                drop = drops.Drop(path, path, time.time(), now.size, place, now.inode, now.modified)
                drops.record(db, state, drop)
        for path, drop in known.items():
            if not drop.is_filed and path not in extents:
                drops.strike(db, state, path)
        drops.let_forgotten_lapse(db)


def _entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except OSError:  # gone, or not ours to read: learning reports that
        return
