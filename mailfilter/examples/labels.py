"""Which label each example has, and who gave it. The teaching with the last place holds."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mailfilter.examples import Database
from mailfilter.label import Label

_LAST_FIRST = "ORDER BY place DESC, batch DESC LIMIT 1"
_GIVEN = "(SELECT value FROM json_each(:batches))"
_LABEL_WITHOUT_BATCH = (
    f"(SELECT label FROM teachings WHERE example = id AND batch NOT IN {_GIVEN} {_LAST_FIRST})"
)
# A correction stays one when its whole folder is learned again; only the other label ends it.
_TAUGHT_SINGLY = f"""
    SELECT example FROM batches JOIN teachings AS own ON own.batch = batches.id
    WHERE singly AND own.batch NOT IN {_GIVEN} AND NOT EXISTS (
        SELECT 1 FROM teachings WHERE example = own.example AND label != own.label
        AND batch NOT IN {_GIVEN} AND (place, batch) > (own.place, own.batch)
    )
"""


class Labelled(NamedTuple):
    id: int
    identity: bytes
    label: Label
    is_mail: bool
    singly: bool


def counts(db: Database, mail_only: bool = False) -> dict[str, int]:
    query = "SELECT label, count(*) FROM examples WHERE is_mail >= ? GROUP BY label"
    return {"ham": 0, "spam": 0} | dict(db.execute(query, (mail_only,)))


def labelled(db: Database, without: Sequence[int] = ()) -> Iterator[Labelled]:
    """All examples by identity; or as they would be if those batches had not been taught."""
    query = (
        f"SELECT id, identity, {_LABEL_WITHOUT_BATCH if without else 'label'} AS holding, "
        f"is_mail, id IN ({_TAUGHT_SINGLY}) FROM examples "
        "WHERE holding IS NOT NULL ORDER BY identity"
    )
    return map(Labelled._make, db.execute(query, {"batches": json.dumps(without)}))


def corrections(db: Database) -> Iterator[tuple[int, bytes, Label]]:
    """The id, identity and label of each example that was taught singly."""
    query = f"SELECT id, identity, label FROM examples WHERE id IN ({_TAUGHT_SINGLY})"
    return db.execute(query, {"batches": "[]"})


def is_vouched_for(db: Database, example: int) -> bool:
    """Whether the teaching that holds was done singly."""
    query = (
        f"SELECT singly FROM teachings JOIN batches ON id = batch WHERE example = ? {_LAST_FIRST}"
    )
    return bool(db.execute(query, (example,)).fetchone()[0])


def changed_by(db: Database, batches: Sequence[int]) -> list[tuple[int, Label]]:
    """The examples that these batches have added or relabelled."""
    query = (
        "SELECT id, label FROM examples WHERE id IN (SELECT example FROM teachings "
        f"WHERE batch IN {_GIVEN}) AND label IS NOT {_LABEL_WITHOUT_BATCH}"
    )
    return db.execute(query, {"batches": json.dumps(batches)}).fetchall()


def take_place(db: Database) -> int:
    """The next place in the order of teaching."""
    db.execute("UPDATE last_place SET place = place + 1")
    return int(db.execute("SELECT place FROM last_place").fetchone()[0])


def give(db: Database, example: int, batch: int, place: int, label: Label) -> Label | None:
    """Record what a batch says, and return the label that now holds."""
    db.execute(
        "INSERT INTO teachings VALUES (?, ?, ?, ?) ON CONFLICT (example, batch) DO UPDATE "
        "SET label = excluded.label, place = excluded.place WHERE excluded.place >= place",
        (example, batch, label, place),
    )
    return settle(db, example)


def is_taught_by(db: Database, example: int, batch: int) -> bool:
    query = "SELECT 1 FROM teachings WHERE example = ? AND batch = ?"
    return bool(db.execute(query, (example, batch)).fetchone())


def retract(db: Database, batch: int, examples: list[int]) -> None:
    for example in examples:
        db.execute("DELETE FROM teachings WHERE example = ? AND batch = ?", (example, batch))
        settle(db, example)


def forget(db: Database, identity: bytes, place: int) -> bool:
    """Remove what was taught of a message up to that place. Return whether it is gone."""
    db.execute(
        "INSERT INTO forgotten VALUES (?, ?) ON CONFLICT (identity) DO UPDATE "
        "SET place = max(place, excluded.place)",
        (identity, place),
    )
    row = db.execute("SELECT id FROM examples WHERE identity = ?", (identity,)).fetchone()
    if not row:
        return False
    db.execute("DELETE FROM teachings WHERE example = ? AND place < ?", (row[0], place))
    return settle(db, row[0]) is None


def is_forgotten_after(db: Database, identity: bytes, place: int) -> bool:
    query = "SELECT 1 FROM forgotten WHERE identity = ? AND place > ?"
    return bool(db.execute(query, (identity, place)).fetchone())


def settle(db: Database, example: int) -> Label | None:
    """The last label wins, and an example that has none is deleted."""
    last = f"SELECT label FROM teachings WHERE example = ? {_LAST_FIRST}"
    if row := db.execute(last, (example,)).fetchone():
        label: Label = row[0]
        db.execute("UPDATE examples SET label = ? WHERE id = ?", (label, example))
        return label
    db.execute("DELETE FROM examples WHERE id = ?", (example,))
    return None
