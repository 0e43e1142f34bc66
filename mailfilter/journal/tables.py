"""The schema of journal.db, and how an entry lies in it."""

import json
from collections.abc import Iterable
from typing import Any

from mailfilter import addresses
from mailfilter.journal.entry import Entry
from mailfilter.shared_database import Connection, SharedDatabase
from mailfilter.state import State

_SCHEMA = (
    """
    CREATE TABLE entries (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        time REAL NOT NULL,
        client TEXT,
        envelope TEXT NOT NULL,         -- JSON, since it may hold bytes that are not UTF-8
        size INTEGER NOT NULL,
        action TEXT NOT NULL,
        reason TEXT NOT NULL,
        failure TEXT,
        author TEXT NOT NULL,
        subject TEXT NOT NULL,
        identity BLOB NOT NULL,
        probability REAL,
        verdict TEXT,
        model TEXT,
        rule INTEGER,
        forged INTEGER NOT NULL,
        observed INTEGER NOT NULL,
        other_flagged INTEGER NOT NULL,
        released TEXT                   -- JSON
    );
    CREATE INDEX entries_by_id ON entries (id);
    CREATE INDEX entries_by_action ON entries (action);
    CREATE TABLE names (                -- each address and domain that an entry is found by
        name TEXT NOT NULL,
        number INTEGER NOT NULL,
        PRIMARY KEY (name, number)
    ) WITHOUT ROWID;
    CREATE TABLE copies (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        rejected INTEGER NOT NULL,
        bytes INTEGER NOT NULL
    );
    CREATE INDEX copies_by_age ON copies (rejected, number);
    CREATE TABLE all_copies (bytes INTEGER NOT NULL);
    INSERT INTO all_copies VALUES (0);
    CREATE TRIGGER copy_added AFTER INSERT ON copies
        BEGIN UPDATE all_copies SET bytes = bytes + new.bytes; END;
    CREATE TRIGGER copy_deleted AFTER DELETE ON copies
        BEGIN UPDATE all_copies SET bytes = bytes - old.bytes; END
    """,
)
SELECT = "SELECT entries.*, bytes FROM entries LEFT JOIN copies USING (number)"


def database(state: State, patience: float) -> SharedDatabase:
    return SharedDatabase(state.journal / "journal.db", _SCHEMA, patience)


def insert(db: Connection, entries: list[Entry]) -> None:
    """A later entry for a message takes the place of the earlier."""
    db.executemany(f"REPLACE INTO entries VALUES ({'?, ' * 19}NULL)", map(_row, entries))
    db.executemany("INSERT OR IGNORE INTO names VALUES (?, ?)", _names(entries))


def delete(db: Connection, entries: list[Entry]) -> None:
    numbers = [(entry.number,) for entry in entries]
    db.executemany("DELETE FROM names WHERE name = ? AND number = ?", _names(entries))
    db.executemany("DELETE FROM copies WHERE number = ?", numbers)
    db.executemany("DELETE FROM entries WHERE number = ?", numbers)


def note_release(db: Connection, entry: Entry, recipients: tuple[str, ...]) -> None:
    update = "UPDATE entries SET released = ? WHERE number = ?"
    db.execute(update, (json.dumps(recipients), entry.number))


def name(role: str, who: str) -> str:
    """`role` is "to" or "from", and `who` an address or @domain."""
    return f"{role} {addresses.mailbox(who)}"


def _names(entries: list[Entry]) -> Iterable[tuple[str, int]]:
    for entry in entries:
        number = entry.number
        senders = {entry.author, entry.sender, addresses.inside(entry.sender) or ""} - {""}
        for role, given in (("to", entry.recipients), ("from", senders)):
            for address in given:
                whole = name(role, address)
                yield whole, number
                yield f"{role} @{whole.rpartition('@')[2]}", number


def _row(entry: Entry) -> tuple[object, ...]:
    return (
        entry.number,
        entry.id,
        entry.time,
        entry.client,
        json.dumps([entry.helo, entry.sender, entry.recipients]),
        entry.size,
        entry.action,
        entry.reason,
        entry.failure,
        entry.author,
        entry.subject.encode(errors="replace").decode(),
        entry.identity,
        entry.probability,
        entry.verdict,
        entry.model,
        entry.rule,
        entry.forged,
        entry.observed,
        entry.other_flagged,
    )


def entry_of(row: tuple[Any, ...]) -> Entry:
    """Of a row that SELECT gives."""
    _, entry_id, time, client, envelope, *plain, forged, observed, flagged, released, size = row
    helo, sender, recipients = json.loads(envelope)
    return Entry._make(
        (
            *(entry_id, time, client, helo, sender, tuple(recipients), *plain),
            *(bool(forged), bool(observed), bool(flagged)),
            tuple(json.loads(released)) if released else (),
            size,
        )
    )
