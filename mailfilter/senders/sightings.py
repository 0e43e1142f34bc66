"""senders.db: how often, and from when to when, each fact was seen in mail that passed us."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from mailfilter.shared_database import SharedDatabase
from mailfilter.state import State

DAY = 86400
LAPSE = 180 * DAY  # after the last message

_SCHEMA = (
    """
    CREATE TABLE sightings (
        key INTEGER PRIMARY KEY,        -- as in facts.py
        times INTEGER NOT NULL,
        first REAL NOT NULL,
        last REAL NOT NULL
    );
    CREATE TABLE rules (key INTEGER PRIMARY KEY, applied REAL NOT NULL)
    """,
)
_DELETED_AT_ONCE = 2000


class Sighting(NamedTuple):
    times: int
    first: float
    last: float


class Sightings:
    """For one thread. Raises Unusable or OSError."""

    def __init__(self, state: State, patience: float = 1) -> None:
        self.database = SharedDatabase(state.sightings, _SCHEMA, patience)

    def add(self, facts: list[tuple[int, float]], rules: list[tuple[int, float]]) -> None:
        """Each is a key and a time."""
        with self.database.writing() as db:
            db.executemany(
                "INSERT INTO sightings VALUES (?1, 1, ?2, ?2) ON CONFLICT DO UPDATE "
                "SET times = times + 1, last = max(last, ?2)",
                facts,
            )
            db.executemany("REPLACE INTO rules VALUES (?, ?)", rules)

    def of(self, keys: Iterable[int]) -> dict[int, Sighting]:
        query = "SELECT * FROM sightings WHERE key IN (SELECT value FROM json_each(?))"
        with self.database.reading() as db:
            rows = db.execute(query, (json.dumps(list(keys)),)).fetchall()
        return {key: Sighting(*rest) for key, *rest in rows}

    def rules_applied(self) -> dict[int, float]:
        with self.database.reading() as db:
            return dict(db.execute("SELECT * FROM rules"))

    def drop_older_than(self, time: float) -> None:
        with self.database.reading() as db:
            lapsed = db.execute("SELECT key FROM sightings WHERE last < ?", (time,)).fetchall()
        for start in range(0, len(lapsed), _DELETED_AT_ONCE):
            with self.database.writing() as db:
                some = lapsed[start : start + _DELETED_AT_ONCE]
                db.executemany("DELETE FROM sightings WHERE key = ?", some)
