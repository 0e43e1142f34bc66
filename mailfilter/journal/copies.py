"""The files of the copies, and the room that they may take."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from mailfilter.errors import UserError
from mailfilter.journal.entry import Entry, number_at
from mailfilter.shared_database import Connection
from mailfilter.state import State

LEFT_FREE = 2**30  # bytes of the disk, which the MTA's queue may share
PROTECTED_DAYS = 7  # for so long, the copy of a rejected message gives way to no other
_PIECE = 512 * 1024
_OLDEST = """
    SELECT number, id, bytes FROM copies WHERE rejected = 0
    UNION ALL SELECT number, id, bytes FROM copies WHERE rejected = 1 AND number < ?
    ORDER BY number LIMIT ?
"""


def folder(state: State) -> Path:
    return state.journal / "copies"


def path_of(state: State, entry_id: str) -> Path:
    return folder(state) / f"{entry_id}.eml"


def write(state: State, entry: Entry, pieces: Iterable[bytes]) -> None:
    path = path_of(state, entry.id)
    if not path.parent.is_dir():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.writelines(pieces)
            if entry.was_rejected:  # it is the only one
                file.flush()
                os.fsync(file.fileno())
    except OSError:
        path.unlink(missing_ok=True)
        raise


def require(state: State, entry: Entry) -> Path:
    path = path_of(state, entry.id)
    if entry.copy_size is None or not path.exists():
        raise UserError(
            f"{entry.id}: the journal has no copy of this message; `journal.copies` and "
            "`journal.size` say which are kept"
        )
    if path.stat().st_size != entry.copy_size:
        raise UserError(f"{entry.id}: its copy, {path}, is not whole")
    return path


def pieces_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(_PIECE):
            yield piece


def overwrite(state: State, entry_id: str) -> None:
    try:
        with path_of(state, entry_id).open("r+b") as file:
            size = os.fstat(file.fileno()).st_size
            file.writelines(bytes(min(_PIECE, size - done)) for done in range(0, size, _PIECE))
            file.flush()
            os.fsync(file.fileno())
    except FileNotFoundError:
        pass


def used(db: Connection) -> int:
    return int(db.execute("SELECT bytes FROM all_copies").fetchone()[0])


def disk(state: State) -> tuple[int, int]:
    """Its free and its total bytes. The journal may have one of its own."""
    usage = shutil.disk_usage(state.journal if state.journal.exists() else state.root)
    return usage.free, usage.total


def room(db: Connection, state: State, most: int) -> int:
    """How many more bytes may be kept; negative if there are too many."""
    return min(most - used(db), disk(state)[0] - LEFT_FREE)


def oldest(db: Connection, count: int) -> list[tuple[int, str, int]]:
    """The number, id and size of those that may give way first."""
    protected_from = number_at(time.time() - PROTECTED_DAYS * 86400)
    return db.execute(_OLDEST, (protected_from, count)).fetchall()


def give_way(db: Connection, state: State, wanted: int, most_deleted: int) -> int:
    """Delete the oldest until so many bytes are free, and return how many were freed."""
    freed = 0
    for number, entry_id, size in oldest(db, most_deleted):
        if freed >= wanted:
            break
        db.execute("DELETE FROM copies WHERE number = ?", (number,))
        path_of(state, entry_id).unlink(missing_ok=True)
        freed += size
    return freed
