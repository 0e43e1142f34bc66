"""Copy examples.db to a file. The copy is checked before it takes the place of an earlier one.

The rules travel in a table of the copy, and leave it again once that has been restored.
"""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from mailfilter.errors import UserError
from mailfilter.examples import Database, database, health, labels
from mailfilter.state import State, replace_file, sync_folder


def write(state: State, target: Path, rules: bytes) -> dict[str, int]:
    """Return how many examples of each label it holds."""
    has_examples = state.database.exists()
    if not has_examples and not (state.rules.exists() or state.published_rules.exists()):
        raise UserError(f"there is nothing to back up: {state.database} does not exist")
    is_original = has_examples and target.exists() and target.samefile(state.database)
    if is_original or (target.exists() and not _is_database(target)):
        raise UserError(f"{target} exists and is not a backup; name another file")
    descriptor, name = tempfile.mkstemp(".tmp", f".{target.name[:100]}.", target.parent)
    os.close(descriptor)  # it is private, and no other backup has its name
    draft = Path(name)
    try:
        opened = database.as_stored if has_examples else database.for_reading
        with opened(state) as db, closing(sqlite3.connect(draft, isolation_level=None)) as copy:
            _copy(db, copy, target, rules)
            if cause := health.damage_in(copy):
                health.check(state, thorough=True)
                raise UserError(f"the copy for {target} came out damaged ({cause}); check its disk")
            _require_all_of(target, copy, state)
            counts = labels.counts(copy)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(target.parent)
    return counts


def _copy(db: Database, copy: Database, target: Path, rules: bytes) -> None:
    try:
        db.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")  # one file, whoever opens it
        copy.execute("CREATE TABLE carried_rules AS SELECT ? AS content", (rules,))
    except sqlite3.OperationalError as error:
        raise UserError(f"{target}: {error}; check free space and permissions") from None


def take_rules_from_restored(state: State) -> None:
    """Call before the rules are read or changed. Damaged examples do not hold that up."""
    if not state.database.exists():
        return
    query = "SELECT 1 FROM sqlite_master WHERE name = 'carried_rules'"
    with suppress(database.Damaged), database.as_stored(state) as db:
        if db.execute(query).fetchone():
            with state.lock("rules", lambda: None), state.as_owner():
                if db.execute(query).fetchone():  # another process may just have done it
                    (content,) = db.execute("SELECT content FROM carried_rules").fetchone()
                    replace_file(state.rules, content)
                    db.execute("DROP TABLE carried_rules")


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(15) in (b"SQLite format 3", b"")


def _require_all_of(earlier: Path, copy: Database, state: State) -> None:
    """History only grows, so a database that lacks the earlier backup's last batch has lost it."""
    try:
        address = f"{earlier.absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as old:
            last = old.execute("SELECT id, time FROM batches ORDER BY id DESC").fetchone()
    except sqlite3.DatabaseError:  # there is none, or none worth keeping
        return
    if (
        last
        and not copy.execute("SELECT 1 FROM batches WHERE id = ? AND time = ?", last).fetchone()
    ):
        raise UserError(
            f"{earlier} holds teaching that {state.database} lacks, and was left alone; "
            "restore it, or name another file"
        )
