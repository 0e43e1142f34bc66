"""What each teaching showed about people. It goes with the teaching, by `undo` or `forget`."""

from collections.abc import Iterable
from typing import NamedTuple

from mailfilter.examples import Database
from mailfilter.examples.batches import MOVER

# What a message showed as ham lapses when the site calls it spam. One user's move does not end it,
# since another may have had the same message and liked it.
_STANDING = f"""
    SELECT key, max(time) FROM facts WHERE is_junked IS NULL AND NOT EXISTS (
        SELECT 1 FROM teachings JOIN batches ON id = teachings.batch
        WHERE example = facts.example AND label = 'spam' AND place >= facts.place
        AND teacher NOT LIKE '{MOVER}%'
    ) GROUP BY key, example
    UNION ALL
    SELECT key, time FROM (
        SELECT key, time, is_junked, max(place) FROM facts WHERE is_junked NOT NULL GROUP BY key
    ) WHERE is_junked
"""


class Fact(NamedTuple):
    key: int  # as in senders/facts.py
    time: int
    is_junked: bool | None = None  # for a move into or out of Junk, of which the last holds


def note(db: Database, example: int, batch: int, place: int, facts: Iterable[Fact]) -> None:
    rows = ((example, batch, place, *fact) for fact in facts)
    db.executemany("REPLACE INTO facts VALUES (?, ?, ?, ?, ?, ?)", rows)


def standing(db: Database) -> Iterable[tuple[int, int]]:
    """The key and time of each."""
    return db.execute(_STANDING)
