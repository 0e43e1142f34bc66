"""Add entries and their copies. A copy is on disk before its entry says so."""

import errno
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from mailfilter.journal import copies, tables
from mailfilter.journal.entry import Entry
from mailfilter.shared_database import Unusable
from mailfilter.state import State, sync_folder

_PATIENCE_SECONDS = 1.5
_DELETED_AT_ONCE = 50
# Entries are small, so they may use what copies leave free, down to the smaller of these.
_LAST_BYTES, _LAST_SHARE = 100 * 2**20, 0.05


class Whole(Protocol):
    @property
    def size(self) -> int: ...

    def pieces(self) -> Iterator[bytes]: ...


class Record(NamedTuple):
    entry: Entry
    copy: Whole | None = None


class Writer:
    """For one thread."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.database = tables.database(state, _PATIENCE_SECONDS)

    def write(self, records: list[Record], size: int) -> set[str]:
        """Return the ids whose copies there was room for. Raises Unusable or OSError."""
        free, total = copies.disk(self._state)
        if free < min(_LAST_BYTES, _LAST_SHARE * total):
            raise Unusable(f"the disk of {self._state.journal} is full", "full")
        kept = self._store_copies(records, size)
        must_last = any(rejected for _, _, rejected, _ in kept)
        if must_last:
            sync_folder(copies.folder(self._state))
        with self.database.writing(durably=must_last) as db:
            tables.insert(db, [record.entry for record in records])
            db.executemany(
                "INSERT INTO copies VALUES (?1, ?2, ?3, ?4) "
                "ON CONFLICT DO UPDATE SET rejected = ?3",
                kept,
            )
        return {entry_id for _, entry_id, _, _ in kept}

    def _store_copies(self, records: list[Record], size: int) -> list[tuple[int, str, bool, int]]:
        """Return their rows."""
        kept, room = [], -1  # not yet known
        for entry, copy in records:
            if copy is None or copy.size > size:
                continue
            if copy.size > room:
                room = self._make_room(copy.size, size)
            if copy.size <= room and self._store(entry, copy):
                kept.append((entry.number, entry.id, entry.was_rejected, copy.size))
                room, size = room - copy.size, size - copy.size
        return kept

    def _store(self, entry: Entry, copy: Whole) -> bool:
        try:
            copies.write(self._state, entry, copy.pieces())
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                return False
            raise
        return True

    def _make_room(self, wanted: int, size: int) -> int:
        """Return how much there is then."""
        while True:
            with self.database.writing() as db:
                room = copies.room(db, self._state, size)
                if room >= wanted:
                    return room
                if not copies.give_way(db, self._state, wanted - room, _DELETED_AT_ONCE):
                    return room
