"""The schema of examples.db, as the steps that led to it. Released steps never change."""

from mailfilter.examples import Database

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

_FACTS = """
    CREATE TABLE facts (                -- what a teaching showed about people
        example INTEGER NOT NULL,
        batch INTEGER NOT NULL,
        place INTEGER NOT NULL,
        key INTEGER NOT NULL,
        time INTEGER NOT NULL,
        is_junked INTEGER,
        PRIMARY KEY (example, batch, key),
        FOREIGN KEY (example, batch) REFERENCES teachings ON DELETE CASCADE
    ) WITHOUT ROWID;
"""


def _to_version_1(db: Database) -> None:
    _run(db, _FIRST_SCHEMA)


def _to_version_2(db: Database) -> None:
    _run(db, _PLACES_AND_TEACHERS)
    if db.execute("SELECT 1 FROM examples").fetchone():
        from mailfilter.examples import renewing  # it reads mail, which takes long to import

        renewing.renew_texts(db)
        renewing.renew_identities(db)


def _to_version_3(db: Database) -> None:
    _run(db, _FACTS)


STEPS = (_to_version_1, _to_version_2, _to_version_3)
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
