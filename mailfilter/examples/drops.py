"""The ledger of the drop folder: each input's place in the order of teaching, and its fate."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from mailfilter.examples import Database
from mailfilter.state import State

RESUME_SECONDS = 7 * 86400  # how long a copy may stall and still be noticed when it goes on


class Drop(NamedTuple):
    path: Path  # where it is now
    origin: Path  # where it was dropped
    time: float
    size: int  # when it was last read, or else first seen
    place: int
    inode: int
    modified: int
    batch: int | None = None
    last_example: int | None = None  # which a stalled copy may have cut short
    failure: str | None = None

    @property
    def is_filed(self) -> bool:
        return self.path != self.origin


_COLUMNS = ", ".join(Drop._fields)


def newest_first(db: Database, state: State) -> list[Drop]:
    return _select(db, state, since=0)


def open_by_path(db: Database, state: State) -> dict[Path, Drop]:
    """Those that may still be read: they wait, or were filed so lately that they may grow."""
    return {drop.path: drop for drop in _select(db, state, time.time() - RESUME_SECONDS)}


def _select(db: Database, state: State, since: float) -> list[Drop]:
    query = f"SELECT {_COLUMNS} FROM drops WHERE time >= ? OR path = origin ORDER BY time DESC"
    return [
        Drop(_absolute(state, path), _absolute(state, origin), *rest)
        for path, origin, *rest in db.execute(query, (since,))
    ]


def record(db: Database, state: State, drop: Drop) -> None:
    row = (_relative(state, drop.path), _relative(state, drop.origin), *drop[2:])
    db.execute(
        f"INSERT OR REPLACE INTO drops ({_COLUMNS}) VALUES ({', '.join('?' * len(row))})", row
    )


def strike(db: Database, state: State, path: Path) -> None:
    db.execute("DELETE FROM drops WHERE path = ?", (_relative(state, path),))


def let_forgotten_lapse(db: Database) -> None:
    """The identity of a forgotten message is kept only while a drop could bring it back."""
    db.execute(
        "DELETE FROM forgotten WHERE place <= coalesce("
        "(SELECT min(place) FROM drops WHERE time >= ? OR path = origin), forgotten.place)",
        (time.time() - RESUME_SECONDS,),
    )


def _relative(state: State, path: Path) -> bytes:
    return os.fsencode(os.path.relpath(path, state.drop))


def _absolute(state: State, stored: bytes) -> Path:
    name = os.fsdecode(stored)
    return state.root / name[3:] if name.startswith("../") else state.drop / name
