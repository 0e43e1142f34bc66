"""The schema of examples.db, as the steps that led to it. Released steps never change."""

from collections import defaultdict

from mailfilter.examples import Database, labels, texts
from mailfilter.message.canonical import canonical, identity

_FIRST_SCHEMA = """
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
"""

# A place is a number in the order of teaching. A drop gets one as it arrives, and keeps it however
# late or often it is read. Of an example's teachings, the one with the last place holds.
_PLACES_AND_TEACHERS = """
    CREATE TABLE last_place (place INTEGER NOT NULL);
    INSERT INTO last_place SELECT coalesce(max(id), 0) FROM batches;
    ALTER TABLE teachings ADD place INTEGER NOT NULL DEFAULT 0;
    UPDATE teachings SET place = batch;
    ALTER TABLE drops ADD place INTEGER NOT NULL DEFAULT 0;
    UPDATE drops SET place = coalesce(batch, (SELECT place FROM last_place));
    ALTER TABLE drops ADD inode INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE drops ADD modified INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE forgotten (            -- kept while a drop with an earlier place may be read
        identity BLOB PRIMARY KEY,
        place INTEGER NOT NULL
    ) WITHOUT ROWID;
    ALTER TABLE batches ADD teacher TEXT NOT NULL DEFAULT '';
    ALTER TABLE batches ADD singly INTEGER NOT NULL DEFAULT 0;
"""


def _to_version_1(db: Database) -> None:
    _run(db, _FIRST_SCHEMA)


def _to_version_2(db: Database) -> None:
    _run(db, _PLACES_AND_TEACHERS)
    _renew_identities(db)  # on some Pythons, release 0.1.0 got a few of them wrong


STEPS = (_to_version_1, _to_version_2)
VERSION = len(STEPS)


def version_of(db: Database) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: Database) -> None:
    """All steps or none."""
    if version_of(db) < VERSION:
        db.execute("BEGIN IMMEDIATE")
        for step in STEPS[version_of(db) :]:
            step(db)
        db.execute(f"PRAGMA user_version = {VERSION}")
        db.execute("COMMIT")


def _run(db: Database, script: str) -> None:
    for statement in script.split(";\n"):  # `executescript` would commit
        db.execute(statement)


def _renew_identities(db: Database) -> None:
    """Name each example as this release would. Those that prove to be one message are merged."""
    stored = dict(db.execute("SELECT id, identity FROM examples ORDER BY id"))
    namesakes = defaultdict(list)
    for example in stored:
        namesakes[identity(canonical(texts.text_of(db, example)))].append(example)
    renamed = []
    for name, (kept, *others) in namesakes.items():
        for other in others:
            _merge(db, other, kept)
        if stored[kept] != name:
            renamed.append((name, kept))
    # In two passes, since one example's new name may be another's old one.
    db.executemany("UPDATE examples SET identity = id WHERE id = ?", [row[1:] for row in renamed])
    db.executemany("UPDATE examples SET identity = ? WHERE id = ?", renamed)


def _merge(db: Database, other: int, kept: int) -> None:
    """`other` was stored later, so within one batch its label is the last."""
    both = {"other": other, "kept": kept}
    db.execute("UPDATE OR REPLACE teachings SET example = :kept WHERE example = :other", both)
    db.execute("UPDATE drops SET last_example = :kept WHERE last_example = :other", both)
    db.execute(
        "UPDATE examples SET is_mail = (SELECT max(is_mail) FROM examples "
        "WHERE id IN (:kept, :other)) WHERE id = :kept",
        both,
    )
    db.execute("DELETE FROM examples WHERE id = ?", (other,))
    labels.settle(db, kept)
