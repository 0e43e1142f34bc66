"""Examples as messages: find one, add one, and read its text."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from isal import isal_zlib  # it writes zlib's format, four times as fast

from mailfilter.examples import Database
from mailfilter.label import Label


class Example(NamedTuple):
    id: int
    label: Label
    is_mail: bool  # as opposed to a CSV row
    sent: float


def find(db: Database, identity: bytes) -> Example | None:
    query = "SELECT id, label, is_mail, sent FROM examples WHERE identity = ?"
    row = db.execute(query, (identity,)).fetchone()
    return Example(*row) if row else None


def identity_of(db: Database, example: int) -> bytes:
    """Empty if it is gone."""
    row = db.execute("SELECT identity FROM examples WHERE id = ?", (example,)).fetchone()
    return bytes(row[0]) if row else b""


def label_of(db: Database, example: int) -> Label:
    label: Label = db.execute("SELECT label FROM examples WHERE id = ?", (example,)).fetchone()[0]
    return label


def in_order_of_storing(db: Database) -> list[Example]:
    rows = db.execute("SELECT id, label, is_mail, sent FROM examples ORDER BY id")
    return [Example(*row) for row in rows]


def add(db: Database, identity: bytes, raw: bytes, label: Label, is_mail: bool) -> int:
    row = (identity, label, is_mail)
    example = db.execute("INSERT INTO examples VALUES (NULL, ?, ?, ?, 0)", row).lastrowid or 0
    db.execute("INSERT INTO texts VALUES (?, ?)", (example, isal_zlib.compress(raw)))
    return example


def replace_text(db: Database, example: int, raw: bytes) -> None:
    db.execute("UPDATE texts SET raw = ? WHERE example = ?", (isal_zlib.compress(raw), example))


def latest(db: Database, label: Label, count: int) -> Iterator[bytes]:
    query = "SELECT id FROM examples WHERE label = ? AND is_mail ORDER BY id DESC LIMIT ?"
    return (text_of(db, example) for (example,) in db.execute(query, (label, count)).fetchall())


def mark_as_mail(db: Database, example: int) -> None:
    db.execute("UPDATE examples SET is_mail = 1 WHERE id = ?", (example,))


def text_of(db: Database, example: int) -> bytes:
    row = db.execute("SELECT raw FROM texts WHERE example = ?", (example,)).fetchone()
    return zlib.decompress(row[0] if row else b"")  # a missing text is damage, as a garbled one
