"""Take out what is too old, too much, or to be forgotten. Raises Unusable or OSError."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from mailfilter.config import Journal
from mailfilter.journal import copies, reading, tables
from mailfilter.journal.entry import Entry, number_at
from mailfilter.shared_database import Connection
from mailfilter.state import State

_PATIENCE_SECONDS = 5
_AT_ONCE = 500  # entries or copies; meanwhile a rejection waits for its turn to write
_STRAY_SECONDS = 3600  # a younger file may be about to get its entry


@contextmanager
def changing(state: State) -> Iterator[Connection]:
    journal = tables.database(state, _PATIENCE_SECONDS)
    with state.as_owner(), closing(journal), journal.writing(durably=True) as db:
        yield db


def prune_some(state: State, settings: Journal) -> bool:
    """Return whether there may be more to do."""
    with reading.opened(state) as db:
        limit = number_at(time.time() - settings.days * 86400)
        query = f"{tables.SELECT} WHERE number < ? ORDER BY number LIMIT ?"
        expired = list(map(tables.entry_of, db.execute(query, (limit, _AT_ONCE))))
        lacking = -copies.room(db, state, settings.size) if copies.oldest(db, 1) else 0
    if expired:
        _delete(state, expired)
    elif lacking > 0:
        with changing(state) as db:
            copies.give_way(db, state, lacking, _AT_ONCE)
    return bool(expired) or lacking > 0


def sweep(state: State) -> None:
    """Delete the copies that a crash, or the loss of the database, has left without an entry."""
    if not copies.folder(state).exists():
        return
    query = "SELECT 1 FROM entries JOIN copies USING (number) WHERE entries.id = ?"
    with reading.opened(state) as db, os.scandir(copies.folder(state)) as files:
        for file in files:
            is_known = db.execute(query, (file.name.removesuffix(".eml"),)).fetchone()
            if not is_known and file.stat().st_mtime < time.time() - _STRAY_SECONDS:
                os.unlink(file)


def forget(state: State, identities: Collection[bytes]) -> list[Entry]:
    """Overwrite the entries and copies of these messages, and return the entries."""
    with reading.opened(state) as db:
        db.create_function("is_wanted", 1, set(identities).__contains__)
        rows = db.execute(f"{tables.SELECT} WHERE is_wanted(identity)")
        entries = list(map(tables.entry_of, rows))
    for entry in entries:
        copies.overwrite(state, entry.id)
    for start in range(0, len(entries), _AT_ONCE):
        _delete(state, entries[start : start + _AT_ONCE])
    if entries:
        with reading.opened(state) as db:  # the write-ahead log has their text too
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return entries


def _delete(state: State, entries: list[Entry]) -> None:
    for entry in entries:
        if entry.copy_size is not None:
            copies.path_of(state, entry.id).unlink(missing_ok=True)
    with changing(state) as db:
        tables.delete(db, entries)
