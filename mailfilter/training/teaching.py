"""Take a batch of inputs into the examples, or out of them. An input counts whole or not at all."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress

from mailfilter.config import Settings
from mailfilter.errors import printable
from mailfilter.mailboxes import Found, Label
from mailfilter.message.canonical import canonical, identity
from mailfilter.training import dataset, history
from mailfilter.training.database import transaction
from mailfilter.training.guard import harm_of
from mailfilter.training.progress import Progress
from mailfilter.training.reading import labelled_messages
from mailfilter.training.receipt import Lesson, Receipt

Messages = Iterator[tuple[Found, Label]]


class _RollBack(Exception):
    """The receipts say why."""


def teach(
    db: sqlite3.Connection,
    lessons: Sequence[Lesson],
    settings: Settings,
    progress: Progress,
    force: bool = False,
    source: str | None = None,
) -> list[Receipt]:
    """Call with the training lock held. The lessons all forget, or all learn."""
    receipts = [Receipt(lesson) for lesson in lessons]
    forgetting = lessons[0].intent == "forget"
    with suppress(_RollBack), transaction(db):
        # The rest of a stalled copy joins the batch of its start, so later corrections still hold.
        batch = history.start_batch(db, "forget" if forgetting else "learn", lessons[0].resumes)
        for receipt in receipts:
            with suppress(_RollBack), transaction(db):
                take = _forget if forgetting else _learn
                take(db, batch, receipt, labelled_messages(receipt, settings, progress))
                if receipt.failure:
                    raise _RollBack
            if receipt.remedy == "label" and not receipt.lesson.dropped:
                receipts = [receipt]  # probably a shell pattern after --ham; do none of it
                raise _RollBack
        taken = [receipt for receipt in receipts if not receipt.failure]
        total = Receipt(lessons[0])
        for receipt in taken:
            total.counts += receipt.counts
            total.skipped += receipt.skipped
        if not taken or (forgetting and not total.counts["forgotten"]):
            raise _RollBack
        if not forgetting and not force and (harm := harm_of(db, batch, settings, progress)):
            for receipt in taken:
                receipt.failure, receipt.remedy = f"refused, because {harm}", "force"
            raise _RollBack
        history.describe_batch(db, batch, source or _names(taken), total.summary())
        for receipt in taken:
            receipt.batch = batch
    # Forgotten text must leave the write-ahead log too, and a large batch would be on disk twice.
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return receipts


def _forget(db: sqlite3.Connection, batch: int, receipt: Receipt, messages: Messages) -> None:
    for message, _ in messages:
        name = identity(canonical(message.raw))
        gone = db.execute("DELETE FROM examples WHERE identity = ?", (name,)).rowcount
        receipt.counts["forgotten" if gone else "unknown"] += 1


def _learn(db: sqlite3.Connection, batch: int, receipt: Receipt, messages: Messages) -> None:
    lesson = receipt.lesson
    stalled = _stalled_text(db, batch, lesson)
    named: dict[int, Label] = {}  # a copy in Junk outweighs one in the rest of the same mailbox
    for message, label in messages:
        form = canonical(message.raw)
        name = identity(form)
        lookup = "SELECT id, label FROM examples WHERE identity = ?"
        example, before = db.execute(lookup, (name,)).fetchone() or (None, None)
        if example is None:
            example = dataset.insert(db, message, form, name, label)
        elif not message.from_table:
            db.execute("UPDATE examples SET is_mail = 1 WHERE id = ?", (example,))
        if message.label:
            named[example] = label
        label = named.get(example, label)
        after = history.label_example(db, example, batch, label)
        receipt.counts[
            "new" if not before else "duplicate" if before == after else "relabelled"
        ] += 1
        receipt.counts[label] += 1
        receipt.counts[f"overruled to {label}"] += lesson.intent not in (None, label)
        receipt.last_example = example
        if example == lesson.stalled_at:  # it was whole after all
            stalled = None
        elif lesson.stalled_at and stalled is not None and not before and form.startswith(stalled):
            history.retract(db, batch, [lesson.stalled_at])  # this is the whole of it
            stalled = None


def _stalled_text(db: sqlite3.Connection, batch: int, lesson: Lesson) -> bytes | None:
    """The canonical form of the message at which the copy stalled, less its unfinished line."""
    taught = "SELECT 1 FROM teachings WHERE example = ? AND batch = ?"
    if not lesson.stalled_at or not db.execute(taught, (lesson.stalled_at, batch)).fetchone():
        return None
    return canonical(dataset.text_of(db, lesson.stalled_at).rpartition(b"\n")[0]).rstrip()


def _names(receipts: list[Receipt]) -> str:
    names = ", ".join(printable(receipt.lesson.path) for receipt in receipts[:3])
    return names + (f" and {len(receipts) - 3} more" if len(receipts) > 3 else "")
