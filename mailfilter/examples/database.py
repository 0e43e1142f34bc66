"""Opening examples.db. Only a writer creates or migrates it; looking never changes the file."""

import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mailfilter.errors import UserError
from mailfilter.examples import Database, migrations
from mailfilter.state import State, sync_folder

_BUSY_MILLISECONDS = 60_000
_PURGE_PAUSE_SECONDS = 0.2


class Damaged(UserError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged ({cause}); restore it from a backup")


@contextmanager
def for_writing(state: State) -> Iterator[Database]:
    """Call with the training lock held."""
    if not state.database.exists():
        _create(state)
    with as_stored(state) as db:
        with state.as_owner():
            db.execute("PRAGMA journal_mode = WAL")  # so that `status` answers during a long batch
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA synchronous = FULL")
            migrations.migrate(db)
        yield db
        empty_log(db)  # or a large batch would be on disk twice


@contextmanager
def for_reading(state: State) -> Iterator[Database]:
    """The examples in today's format. Where the file is missing or older, a private stand-in."""
    if not state.database.exists():
        with closing(_connect(":memory:")) as empty:
            migrations.migrate(empty)
            yield empty
        return
    with as_stored(state) as db:
        if migrations.version_of(db) == migrations.VERSION:
            yield db
            return
        # The release that wrote it may still be running, and could not read it if we migrated it.
        with closing(_connect("")) as copy:  # a temporary file without a name
            db.backup(copy)
            migrations.migrate(copy)
            yield copy


def is_outdated(state: State) -> bool:
    if not state.database.exists():
        return False
    with as_stored(state) as db:
        return migrations.version_of(db) < migrations.VERSION


@contextmanager
def as_stored(state: State) -> Iterator[Database]:
    """In whichever format it has. Trouble with the file becomes a UserError."""
    try:
        with state.as_owner():
            db = _connect(state.database)
        with closing(db):
            with state.as_owner():  # the first read makes SQLite's two side files
                version = migrations.version_of(db)
            if version > migrations.VERSION:
                raise UserError(
                    f"{state.database} was written by a newer mailfilter; upgrade this one"
                )
            if not version:
                raise Damaged(state.database, "it is empty")
            yield db
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # our own fault
    except sqlite3.OperationalError as error:
        if str(error).startswith("no such"):
            raise Damaged(state.database, error) from None
        raise UserError(f"{state.database}: {error}; check free space and permissions") from None
    except (sqlite3.DatabaseError, zlib.error) as error:
        raise Damaged(state.database, error) from None


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    """All or nothing, and one view of the examples throughout. These can be nested."""
    db.execute("SAVEPOINT step")
    try:
        yield
    except BaseException:
        if db.in_transaction:  # a full disk has rolled it back already
            db.execute("ROLLBACK TO step")
            db.execute("RELEASE step")
        raise
    db.execute("RELEASE step")


def folder_of(db: Database) -> Path | None:
    """None for a stand-in."""
    file = db.execute("SELECT CAST(file AS BLOB) FROM pragma_database_list").fetchone()[0]
    return Path(os.fsdecode(file)).parent if file else None


def empty_log(db: Database) -> bool:
    """Move the write-ahead log into the file, unless a reader is in the way. Never waits."""
    db.execute("PRAGMA busy_timeout = 0")
    busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    db.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
    return not busy


def purge(db: Database, on_busy: Callable[[], None]) -> None:
    """Return once deleted text is in neither file. A reader keeps it there while it reads."""
    if not empty_log(db):
        on_busy()
        while not empty_log(db):
            time.sleep(_PURGE_PAUSE_SECONDS)


def _connect(path: Path | str) -> Database:
    db = sqlite3.connect(path, timeout=_BUSY_MILLISECONDS / 1000, isolation_level=None)
    db.execute("PRAGMA foreign_keys = ON")
    return db


def _create(state: State) -> None:
    """It appears whole, so an empty file under its name is always damage."""
    draft = state.root / ".examples.tmp"
    with state.as_owner():
        for leftover in (*state.root.glob(f"{draft.name}*"), *state.root.glob("examples.db-*")):
            leftover.unlink()
        os.close(os.open(draft, os.O_RDWR | os.O_CREAT, 0o600))
        try:
            with closing(_connect(draft)) as db:
                migrations.migrate(db)
        except sqlite3.OperationalError as error:
            raise UserError(f"{draft}: {error}; check free space and permissions") from None
        draft.rename(state.database)
        sync_folder(state.root)
