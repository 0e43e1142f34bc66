"""The SQLite file that holds what was taught: its schema, its version, and opening it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from mailfilter.errors import UserError
from mailfilter.state import State

# Step N takes a database from version N to N + 1. Released steps never change.
MIGRATIONS = (
    """
    CREATE TABLE examples (
        id INTEGER PRIMARY KEY,
        identity BLOB NOT NULL UNIQUE,
        label TEXT NOT NULL CHECK (label IN ('ham', 'spam')),
        is_mail INTEGER NOT NULL,       -- 0 for a CSV row
        sent REAL NOT NULL              -- from its Date header, or 0
    );
    CREATE TABLE texts (
        example INTEGER PRIMARY KEY REFERENCES examples ON DELETE CASCADE,
        raw BLOB NOT NULL               -- zlib
    );
    CREATE TABLE features (             -- a cache, which the texts can always refill
        example INTEGER PRIMARY KEY REFERENCES examples ON DELETE CASCADE,
        version INTEGER NOT NULL,
        hashes BLOB NOT NULL
    );
    CREATE TABLE batches (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        time REAL NOT NULL,
        kind TEXT NOT NULL CHECK (kind IN ('learn', 'forget')),
        source TEXT NOT NULL DEFAULT '',
        summary TEXT NOT NULL DEFAULT '',
        undone INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE teachings (            -- the label that each batch gave; the last one holds
        example INTEGER NOT NULL REFERENCES examples ON DELETE CASCADE,
        batch INTEGER NOT NULL REFERENCES batches,
        label TEXT NOT NULL,
        PRIMARY KEY (example, batch)
    ) WITHOUT ROWID;
    CREATE INDEX teachings_by_batch ON teachings (batch);
    CREATE TABLE drops (                -- what has left the drop folder; paths start there
        path BLOB PRIMARY KEY,
        origin BLOB NOT NULL,
        time REAL NOT NULL,
        size INTEGER NOT NULL,
        batch INTEGER,
        last_example INTEGER,
        failure TEXT
    );
    """,
)


@contextmanager
def connect(state: State) -> Iterator[sqlite3.Connection]:
    """Open the database, creating or upgrading it as needed."""
    with state.as_owner():
        if not state.database.exists():  # closing a file would drop this process's locks on it
            os.close(os.open(state.database, os.O_RDWR | os.O_CREAT, 0o600))
        db = sqlite3.connect(state.database, timeout=60, isolation_level=None)
    try:
        with state.as_owner():
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA synchronous = FULL")
            _migrate(db, state)
        yield db
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError):
            raise
        damaged = not isinstance(error, sqlite3.OperationalError)
        fix = "restore it from a backup" if damaged else "check free space and permissions"
        raise UserError(f"{state.database}: {error}; {fix}") from None
    finally:
        db.close()


@contextmanager
def read_only(state: State) -> Iterator[sqlite3.Connection]:
    """For commands that only look: where nothing was taught yet, they create nothing."""
    if state.database.exists():
        with connect(state) as db:
            yield db
    else:
        db = sqlite3.connect(":memory:", isolation_level=None)
        _migrate(db, state)
        yield db
        db.close()


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing. These can be nested."""
    db.execute("SAVEPOINT step")
    try:
        yield
    except BaseException:
        if db.in_transaction:  # a full disk has rolled it back already
            db.execute("ROLLBACK TO step")
            db.execute("RELEASE step")
        raise
    db.execute("RELEASE step")


def _migrate(db: sqlite3.Connection, state: State) -> None:
    def version() -> int:
        return int(db.execute("PRAGMA user_version").fetchone()[0])

    if version() > len(MIGRATIONS):
        raise UserError(f"{state.database} was written by a newer mailfilter; upgrade this one")
    if version() < len(MIGRATIONS):
        db.execute("PRAGMA journal_mode = WAL")  # so that `status` answers during a long batch
        db.execute("BEGIN IMMEDIATE")
        for script in MIGRATIONS[version() :]:
            for statement in script.split(";\n"):
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        db.execute("COMMIT")
