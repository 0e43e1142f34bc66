"""An SQLite file that workers, the supervisor and commands all use. Its folder may be deleted."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mailfilter.errors import UserError

Connection = sqlite3.Connection
_CACHE_KILOBYTES = 256  # the kernel caches the file anyway, and once for all processes


class Unusable(UserError):
    """The text names the file, the cause and the fix."""

    def __init__(self, text: str, cause: str = "broken") -> None:
        super().__init__(text)
        self.cause = cause  # slow, full or broken


@dataclass
class SharedDatabase:
    """For one thread. It stays open between uses, unless one fails or the file is replaced."""

    path: Path
    schema: tuple[str, ...]  # the script that leads to each version; released ones never change
    patience: float  # seconds, for another writer
    _db: Connection | None = None
    _inode: int | None = None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A missing file reads as an empty one."""
        with self._used(create=False) as db:
            yield db

    @contextmanager
    def writing(self, durably: bool = False) -> Iterator[Connection]:
        """One transaction. Unless it is written `durably`, a power cut may take it back."""
        with self._used(create=True) as db:
            db.execute(f"PRAGMA synchronous = {'FULL' if durably else 'NORMAL'}")
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.execute("COMMIT")

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    @contextmanager
    def _used(self, create: bool) -> Iterator[Connection]:
        try:
            inode = _inode_of(self.path)
            if self._db is None or inode != self._inode or inode is None:
                self.close()
                self._db = self._open(create, exists=inode is not None)
            yield self._db
        except BaseException as error:
            self.close()  # which rolls back
            if isinstance(error, sqlite3.DatabaseError) and hasattr(error, "sqlite_errorname"):
                raise self._explained(error) from None
            raise

    def _open(self, create: bool, exists: bool) -> Connection:
        if create and not exists:
            self.path.parent.mkdir(0o700, exist_ok=True)
            os.close(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600))
        on_disk = create or exists
        self._inode = _inode_of(self.path) if on_disk else None
        name = self.path if on_disk else ":memory:"
        db = self._db = sqlite3.connect(name, timeout=self.patience, isolation_level=None)
        db.execute(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
        db.execute("PRAGMA secure_delete = ON")
        if _version(db) > len(self.schema):
            raise Unusable(f"{self.path} was written by a newer mailfilter; upgrade this one")
        if _version(db) < len(self.schema):
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("BEGIN IMMEDIATE")
            for script in self.schema[_version(db) :]:  # another process may have done it
                for statement in script.split(";\n"):
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(self.schema)}")
            db.execute("COMMIT")
        return db

    def _explained(self, error: sqlite3.DatabaseError) -> Unusable:
        name = error.sqlite_errorname
        if name.startswith("SQLITE_BUSY"):
            return Unusable(f"{self.path} is locked by another program; end that", "slow")
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return Unusable(f"{self.path}: {error}; check the disk and its free space", "full")
        if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            return Unusable(f"{self.path}: {error}; check its owner and permissions")
        fix = f"delete the folder {self.path.parent}, and a new one is begun"
        return Unusable(f"{self.path} is damaged ({error}); {fix}")


def _inode_of(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None


def _version(db: Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
