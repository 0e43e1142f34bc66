"""What we know of one account: where each message has been seen, and what is still to be done.

It holds no mail and no address. A message is known across folders by its print.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from mailfilter.imap.folders import Role
from mailfilter.shared_database import SharedDatabase

# noted: all that was there at the start has its stay. learned: and has been handed over to learn.
# wary: mail has passed through Junk unseen.
Mark = Literal["noted", "learned", "wary"]
# watch: it is a copy, unless its original goes soon.
Task = Literal["settle", "watch", "move"]

_SCHEMA = (
    """
    CREATE TABLE folders (
        name TEXT PRIMARY KEY,
        validity INTEGER NOT NULL,
        next_uid INTEGER NOT NULL,      -- all below it have been noted
        old_until REAL NOT NULL         -- in its first listing, what was received before is old
    );
    CREATE TABLE stays (
        id INTEGER PRIMARY KEY,         -- in the order of noting
        folder TEXT NOT NULL,
        validity INTEGER NOT NULL,
        uid INTEGER NOT NULL,
        role TEXT NOT NULL,             -- of the folder, but junk from when we set out to move it
        print INTEGER NOT NULL,
        size INTEGER NOT NULL,
        received REAL NOT NULL,
        noted REAL NOT NULL,
        task TEXT,
        copy_from INTEGER               -- if we move it: the least UID that its copy can have
    );
    CREATE INDEX stays_by_print ON stays (print);
    CREATE INDEX stays_with_task ON stays (task) WHERE task IS NOT NULL;
    CREATE TABLE marks (name TEXT PRIMARY KEY)
    """,
)


class Cursor(NamedTuple):
    name: str
    validity: int
    next_uid: int
    old_until: float


class Stay(NamedTuple):
    """One message in one folder."""

    id: int
    folder: str
    validity: int
    uid: int
    role: Role
    print: int
    size: int
    received: float
    noted: float
    task: Task | None
    copy_from: int | None = None


class Ledger:
    """For one thread. Raises Unusable."""

    def __init__(self, folder: Path) -> None:
        self._database = SharedDatabase(folder / "ledger.db", _SCHEMA, patience=10)

    def close(self) -> None:
        self._database.close()

    def copied_to(self, folder: Path) -> "Ledger":
        with self._database.reading() as db:
            db.execute("VACUUM INTO ?", (str(folder / "ledger.db"),))
        return Ledger(folder)

    def has(self, mark: Mark) -> bool:
        with self._database.reading() as db:
            return bool(db.execute("SELECT 1 FROM marks WHERE name = ?", (mark,)).fetchone())

    def mark(self, mark: Mark) -> None:
        with self._database.writing(durably=True) as db:
            db.execute("REPLACE INTO marks VALUES (?)", (mark,))

    def unmark(self, mark: Mark) -> None:
        with self._database.writing() as db:
            db.execute("DELETE FROM marks WHERE name = ?", (mark,))

    def cursor(self, folder: str) -> Cursor | None:
        with self._database.reading() as db:
            row = db.execute("SELECT * FROM folders WHERE name = ?", (folder,)).fetchone()
        return Cursor(*row) if row else None

    def knows_validity(self, validity: int) -> bool:
        with self._database.reading() as db:
            query = "SELECT 1 FROM folders WHERE validity = ? AND name != 'INBOX'"
            return bool(db.execute(query, (validity,)).fetchone())

    def last_received(self, folder: str) -> float:
        with self._database.reading() as db:
            query = "SELECT max(received) FROM stays WHERE folder = ?"
            return db.execute(query, (folder,)).fetchone()[0] or 0.0

    def note(self, cursor: Cursor, stays: Iterable[Stay]) -> None:
        """They are given their ids here."""
        with self._database.writing() as db:
            db.execute("REPLACE INTO folders VALUES (?, ?, ?, ?)", cursor)
            insert = "INSERT INTO stays VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            db.executemany(insert, (stay[1:] for stay in stays))

    def update(self, *stays: Stay, durably: bool = False) -> None:
        if stays:
            with self._database.writing(durably) as db:
                db.executemany(
                    "UPDATE stays SET role = ?, task = ?, copy_from = ? WHERE id = ?",
                    ((stay.role, stay.task, stay.copy_from, stay.id) for stay in stays),
                )

    def waiting_for(self, task: Task) -> list[Stay]:
        return self._stays("task = ? ORDER BY id", task)

    def history(self, stay: Stay) -> list[Stay]:
        """The other stays of that message, oldest first."""
        return self._stays("print = ? AND id != ? ORDER BY id", stay.print, stay.id)

    def newest_in(self, folder: str, validity: int, most: int) -> list[Stay]:
        """Of what was there at the start."""
        where = "folder = ? AND validity = ? AND task IS NULL ORDER BY received DESC LIMIT ?"
        return self._stays(where, folder, validity, most)

    def _stays(self, where: str, *values: object) -> list[Stay]:
        with self._database.reading() as db:
            return list(map(Stay._make, db.execute(f"SELECT * FROM stays WHERE {where}", values)))
