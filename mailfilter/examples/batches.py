"""The history of teaching: each batch, who taught it, and taking one back."""

import time
from typing import Literal, NamedTuple

from mailfilter.errors import UserError
from mailfilter.examples import Database, labels
from mailfilter.examples.database import as_stored, transaction
from mailfilter.state import State

Kind = Literal["learn", "forget"]
MOVER = "imap"  # as a teacher, a colon and the login follow
MOST_TAUGHT_SINGLY = 5  # a person has looked at each message of a batch this small


class Batch(NamedTuple):
    id: int
    time: float
    kind: Kind
    source: str
    summary: str
    undone: bool
    teacher: str
    singly: bool

    def is_by(self, user: str) -> bool:
        """`carol` is both `imap:carol` and `shell:carol`."""
        return user.lower() in (self.teacher.lower(), self.teacher.lower().partition(":")[2])


def newest_first(db: Database, limit: int = -1, below: int = 2**63 - 1) -> list[Batch]:
    rows = db.execute("SELECT * FROM batches WHERE id < ? ORDER BY id DESC LIMIT ?", (below, limit))
    batches = map(Batch._make, rows)
    return [each._replace(undone=bool(each.undone), singly=bool(each.singly)) for each in batches]


def were_taught(state: State) -> bool:
    if not state.database.exists():
        return False
    with as_stored(state) as db:
        return bool(db.execute("SELECT 1 FROM batches").fetchone())


def is_undone(db: Database, batch: int) -> bool:
    return bool(db.execute("SELECT 1 FROM batches WHERE id = ? AND undone", (batch,)).fetchone())


def is_singly(db: Database, batch: int) -> bool:
    return bool(db.execute("SELECT 1 FROM batches WHERE id = ? AND singly", (batch,)).fetchone())


def earlier_moves(db: Database, batch: int, seconds: float) -> list[int]:
    """If it is a move of many messages: the batches that its user has moved just before."""
    query = f"""
        SELECT other.id FROM batches AS own JOIN batches AS other USING (teacher)
        WHERE own.id = :batch AND other.id != own.id AND teacher LIKE '{MOVER}%'
        AND other.time > own.time - :seconds AND NOT other.undone
        AND (SELECT count(*) FROM teachings WHERE batch = :batch) > {MOST_TAUGHT_SINGLY}
    """
    return [number for (number,) in db.execute(query, {"batch": batch, "seconds": seconds})]


def start(db: Database, kind: Kind, teacher: str) -> int:
    insert = "INSERT INTO batches (time, kind, teacher) VALUES (?, ?, ?)"
    return db.execute(insert, (time.time(), kind, teacher)).lastrowid or 0


def discard(db: Database, batch: int) -> None:
    """For one that has just been started, and did nothing."""
    db.execute("DELETE FROM batches WHERE id = ?", (batch,))
    db.execute("UPDATE sqlite_sequence SET seq = seq - 1 WHERE name = 'batches'")


def finish(db: Database, batch: int, source: str, summary: str) -> None:
    """A batch that is continued later adds to its summary."""
    db.execute(
        "UPDATE batches SET source = iif(source = '', :source, source), "
        "summary = iif(summary = '', '', summary || '; then ') || :summary, "
        "singly = kind = 'learn' AND (SELECT count(*) FROM teachings WHERE batch = id) <= :most "
        "WHERE id = :batch",
        {"source": source, "summary": summary, "most": MOST_TAUGHT_SINGLY, "batch": batch},
    )


def undo(db: Database, number: int | None) -> Batch:
    """Leave the examples as if that batch, or else the last one, had never been learned."""
    standing = [each for each in newest_first(db) if not each.undone and number in (None, each.id)]
    if not standing:
        which = "no batch" if number is None else f"no batch {number} left"
        raise UserError(f"there is {which} to undo; `mailfilter history` lists them")
    batch = standing[0]
    if batch.kind == "forget":
        raise UserError(
            f"batch {batch.id} was a forget, which cannot be undone; learn those messages again, "
            "or name an earlier batch: mailfilter undo NUMBER"
        )
    _take_back(db, [batch])
    return batch


def undo_user(db: Database, user: str) -> list[Batch]:
    """Take back all that a user has taught. Return those batches, oldest first."""
    standing = [each for each in newest_first(db) if not each.undone and each.kind == "learn"]
    theirs = [batch for batch in standing if user and batch.is_by(user)][::-1]
    if not theirs:
        teachers = ", ".join(sorted({batch.teacher for batch in standing if batch.teacher}))
        raise UserError(f"{user} has no batch left to undo; the teachers are: {teachers or 'none'}")
    _take_back(db, theirs)
    return theirs


def _take_back(db: Database, batches: list[Batch]) -> None:
    with transaction(db):
        for batch in batches:
            taught = db.execute("SELECT example FROM teachings WHERE batch = ?", (batch.id,))
            labels.retract(db, batch.id, [example for (example,) in taught])
            db.execute("UPDATE batches SET undone = 1 WHERE id = ?", (batch.id,))
