"""Stored examples, in and out: their text, and their features as training needs them."""

import email.utils
import sqlite3
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mailfilter.mailboxes import Found, Label
from mailfilter.message.canonical import canonical
from mailfilter.message.features import features
from mailfilter.message.hashing import Features
from mailfilter.message.parse import Mail, parse
from mailfilter.model.version import FEATURE_VERSION

Reader = Callable[[NDArray[np.intp]], list[Features]]  # the features of the examples at these rows


@dataclass(frozen=True)
class Dataset:
    """Sorted by identity, so that the order of learning leaves no trace."""

    ids: NDArray[np.intp]
    read: Reader
    is_spam: NDArray[np.bool_]
    is_mail: NDArray[np.bool_]
    times: NDArray[np.float64]


def insert(
    db: sqlite3.Connection, message: Found, form: bytes, identity: bytes, label: Label
) -> int:
    mail = parse(form)
    row = (identity, label, not message.from_table, _sent(mail))
    example = db.execute("INSERT INTO examples VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0
    db.execute("INSERT INTO texts VALUES (?, ?)", (example, zlib.compress(message.raw, 2)))
    _cache_features(db, example, mail)
    return example


def text_of(db: sqlite3.Connection, example: int) -> bytes:
    return zlib.decompress(
        db.execute("SELECT raw FROM texts WHERE example = ?", (example,)).fetchone()[0]
    )


def features_of(db: sqlite3.Connection, example: int) -> Features:
    cached = "SELECT hashes FROM features WHERE example = ? AND version = ?"
    if row := db.execute(cached, (example, FEATURE_VERSION)).fetchone():
        return np.frombuffer(row[0], "<u4")
    return features(parse(canonical(text_of(db, example))))


def refresh_features(db: sqlite3.Connection) -> None:
    """After an upgrade that changed the features."""
    stale = "SELECT id FROM examples EXCEPT SELECT example FROM features WHERE version = ?"
    for (example,) in db.execute(stale, (FEATURE_VERSION,)).fetchall():
        _cache_features(db, example, parse(canonical(text_of(db, example))))


def load(db: sqlite3.Connection, before_batch: int | None = None) -> Dataset:
    """All examples; or those that there were before a batch, as they were labelled then."""
    earlier = (
        "(SELECT label FROM teachings WHERE example = id AND batch < :batch "
        "ORDER BY batch DESC LIMIT 1)"
    )
    query = (
        f"SELECT id, {earlier if before_batch else 'label'} = 'spam' AS is_spam, is_mail, sent "
        "FROM examples WHERE is_spam IS NOT NULL ORDER BY identity"
    )
    table = np.array(db.execute(query, {"batch": before_batch}).fetchall(), float).reshape(-1, 4)
    ids = table[:, 0].astype(np.intp)

    def read(rows: NDArray[np.intp]) -> list[Features]:
        wanted = ids[rows].tolist()
        # In the order of storage, which is far quicker on a cold disk.
        found = {example: features_of(db, example) for example in sorted(wanted)}
        return [found[example] for example in wanted]

    return Dataset(ids, read, table[:, 1] > 0, table[:, 2] > 0, table[:, 3])


def _cache_features(db: sqlite3.Connection, example: int, mail: Mail) -> None:
    row = (example, FEATURE_VERSION, features(mail).astype("<u4").tobytes())
    db.execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", row)


def _sent(mail: Mail) -> float:
    try:
        parts = email.utils.parsedate_tz(mail.raw("date"))
        return float(email.utils.mktime_tz(parts)) if parts else 0.0
    except (ValueError, OverflowError, IndexError):
        return 0.0
