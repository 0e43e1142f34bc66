"""What reading an example gave, cached: its features and its date. The texts can refill it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mailfilter.cores import in_processes
from mailfilter.examples import Database, texts
from mailfilter.message.canonical import canonical
from mailfilter.message.features import features
from mailfilter.message.hashing import Features
from mailfilter.message.parse import Mail, parse
from mailfilter.model.version import FEATURE_VERSION


class Reading(NamedTuple):
    hashes: bytes
    sent: float


def reading_of(form: bytes) -> Reading:
    """Of a canonical form."""
    mail = parse(form)
    return Reading(features(mail).astype("<u4").tobytes(), mail.sent)


def cache(db: Database, example: int, reading: Reading) -> None:
    row = (example, FEATURE_VERSION, reading.hashes)
    db.execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", row)
    db.execute("UPDATE examples SET sent = ? WHERE id = ?", (reading.sent, example))


def features_of(db: Database, example: int) -> Features:
    cached = "SELECT hashes FROM features WHERE example = ? AND version = ?"
    if row := db.execute(cached, (example, FEATURE_VERSION)).fetchone():
        return np.frombuffer(row[0], "<u4")
    return features(mail_of(db, example))


def refresh(db: Database) -> None:
    """After an upgrade that changed the features."""
    stale = "SELECT id FROM examples EXCEPT SELECT example FROM features WHERE version = ?"
    examples = [example for (example,) in db.execute(stale, (FEATURE_VERSION,))]
    forms = ((example, canonical(texts.text_of(db, example))) for example in examples)
    for example, reading in in_processes(reading_of, forms):
        assert reading
        cache(db, example, reading)


def mail_of(db: Database, example: int) -> Mail:
    return parse(canonical(texts.text_of(db, example)))


def all_cached(db: Database) -> Iterator[tuple[int, Features]]:
    query = "SELECT example, hashes FROM features WHERE version = ?"
    for example, hashes in db.execute(query, (FEATURE_VERSION,)):
        yield example, np.frombuffer(hashes, "<u4")
