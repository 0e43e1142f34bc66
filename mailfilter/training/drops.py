"""What waits in the drop folder, and what has left it. Reads no mail."""

import os
import re
import sqlite3
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mailfilter.state import DROP_FOLDERS, State

RESUME_SECONDS = 7 * 86400  # how long a copy may stall and still be noticed when it goes on
_NOT_YET = re.compile(
    r"\..*|.*\.(?:part|tmp|partial|filepart|crdownload)", re.DOTALL | re.IGNORECASE
)


class Extent(NamedTuple):
    size: int
    changed: int  # the latest change of content or name, in nanoseconds
    inode: int


class Filed(NamedTuple):
    path: Path
    origin: Path
    time: float
    size: int
    batch: int | None
    last_example: int | None
    failure: str | None


def waiting(state: State) -> list[Path]:
    folders = [state.drop, *(state.drop / name for name in DROP_FOLDERS), state.moves]
    own = {*folders, state.done, state.failed}
    entries = (
        Path(entry.path)
        for folder in folders
        for entry in _entries(folder)
        if not _NOT_YET.fullmatch(entry.name)
    )
    return [path for path in entries if path not in own]


def extent(path: Path) -> Extent:
    """Of a file or a whole folder, without following links."""
    size = changed = inode = 0
    pending = [str(path)]
    while pending:
        name = pending.pop()
        try:
            status = os.lstat(name)
        except OSError:
            continue
        changed, inode = max(changed, status.st_ctime_ns), inode or status.st_ino
        if stat.S_ISDIR(status.st_mode):
            pending += (entry.path for entry in _entries(name))
        else:
            size += status.st_size
    return Extent(size, changed, inode)


def filed(db: sqlite3.Connection, state: State, where: str = "1", since: float = 0) -> list[Filed]:
    """Newest first."""
    rows = db.execute(
        f"SELECT * FROM drops WHERE time >= ? AND {where} ORDER BY time DESC", (since,)
    )
    return [
        Filed(state.drop / os.fsdecode(path), state.drop / os.fsdecode(origin), *rest)
        for path, origin, *rest in rows
    ]


def resumable(db: sqlite3.Connection, state: State) -> list[Filed]:
    return filed(db, state, since=time.time() - RESUME_SECONDS)


def failures(db: sqlite3.Connection, state: State) -> list[Filed]:
    return [
        entry for entry in filed(db, state, "failure IS NOT NULL") if os.path.lexists(entry.path)
    ]


def held_in_done(db: sqlite3.Connection, state: State) -> tuple[int, int]:
    """How many learned inputs are still kept, and their bytes when they were read."""
    sizes = [
        entry.size for entry in filed(db, state, "failure IS NULL") if os.path.lexists(entry.path)
    ]
    return len(sizes), sum(sizes)


def record(db: sqlite3.Connection, state: State, entry: Filed) -> None:
    paths = (os.fsencode(os.path.relpath(path, state.drop)) for path in entry[:2])
    db.execute("INSERT OR REPLACE INTO drops VALUES (?, ?, ?, ?, ?, ?, ?)", (*paths, *entry[2:]))


def strike(db: sqlite3.Connection, state: State, path: Path) -> None:
    db.execute(
        "DELETE FROM drops WHERE path = ?", (os.fsencode(os.path.relpath(path, state.drop)),)
    )


def _entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except OSError:  # gone, or not ours to read: learning reports that
        return
