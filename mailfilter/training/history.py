"""What the database knows without reading any mail: counts, batches, and taking one back."""

import hashlib
import sqlite3
import time
from typing import NamedTuple

from mailfilter.config import Stages
from mailfilter.errors import UserError
from mailfilter.model.version import FEATURE_VERSION, FORMAT, STARTER, stage_of
from mailfilter.training.database import transaction


class Batch(NamedTuple):
    id: int
    time: float
    kind: str
    source: str
    summary: str
    undone: bool


def counts(db: sqlite3.Connection, mail_only: bool = False) -> dict[str, int]:
    rows = db.execute(
        "SELECT label, count(*) FROM examples WHERE is_mail >= ? GROUP BY label", (mail_only,)
    )
    return {"ham": 0, "spam": 0} | dict(rows)


def wanted_model(db: sqlite3.Connection, stages: Stages) -> str:
    """The id of the model that these examples give: it depends on them, not on their order."""
    if stage_of(counts(db), counts(db, mail_only=True), stages) == "starter":
        return STARTER
    digest = hashlib.sha256(f"{FORMAT} {FEATURE_VERSION}".encode())
    for (row,) in db.execute(
        "SELECT hex(identity) || label || is_mail FROM examples ORDER BY identity"
    ):
        digest.update(row.encode())
    return digest.hexdigest()[:12]


def batches(db: sqlite3.Connection, limit: int = -1) -> list[Batch]:
    """Newest first."""
    rows = db.execute(
        "SELECT id, time, kind, source, summary, undone FROM batches ORDER BY id DESC LIMIT ?",
        (limit,),
    )
    return [Batch(*row)._replace(undone=bool(row[-1])) for row in rows]


def start_batch(db: sqlite3.Connection, kind: str, resumed: int | None = None) -> int:
    if (
        resumed
        and db.execute("SELECT 1 FROM batches WHERE id = ? AND NOT undone", (resumed,)).fetchone()
    ):
        return resumed
    return (
        db.execute("INSERT INTO batches (time, kind) VALUES (?, ?)", (time.time(), kind)).lastrowid
        or 0
    )


def describe_batch(db: sqlite3.Connection, batch: int, source: str, summary: str) -> None:
    update = (
        "UPDATE batches SET source = ?, summary = iif(summary = '', '', summary || "
        "'; then ') || ? WHERE id = ?"
    )
    db.execute(update, (source, summary, batch))


def label_example(db: sqlite3.Connection, example: int, batch: int, label: str) -> str | None:
    """Record what a batch says, and return the label that now holds."""
    db.execute("INSERT OR REPLACE INTO teachings VALUES (?, ?, ?)", (example, batch, label))
    return _settle(db, example)


def undo(db: sqlite3.Connection, number: int | None) -> Batch:
    """Leave the examples as if that batch, or else the last one, had never been learned."""
    standing = [batch for batch in batches(db) if not batch.undone and number in (None, batch.id)]
    if not standing:
        which = "no batch" if number is None else f"no batch {number} left"
        raise UserError(f"there is {which} to undo; `mailfilter history` lists them")
    batch = standing[0]
    if batch.kind == "forget":
        raise UserError(
            f"batch {batch.id} was a forget, which cannot be undone; learn those messages again, "
            "or name an earlier batch: mailfilter undo NUMBER"
        )
    with transaction(db):
        retract(
            db,
            batch.id,
            [
                row[0]
                for row in db.execute("SELECT example FROM teachings WHERE batch = ?", (batch.id,))
            ],
        )
        db.execute("UPDATE batches SET undone = 1 WHERE id = ?", (batch.id,))
    return batch


def retract(db: sqlite3.Connection, batch: int, examples: list[int]) -> None:
    for example in examples:
        db.execute("DELETE FROM teachings WHERE example = ? AND batch = ?", (example, batch))
        _settle(db, example)


def _settle(db: sqlite3.Connection, example: int) -> str | None:
    """The last label wins, and an example that has none is deleted."""
    last = "SELECT label FROM teachings WHERE example = ? ORDER BY batch DESC LIMIT 1"
    if row := db.execute(last, (example,)).fetchone():
        db.execute("UPDATE examples SET label = ? WHERE id = ?", (row[0], example))
        return str(row[0])
    db.execute("DELETE FROM examples WHERE id = ?", (example,))
    return None
