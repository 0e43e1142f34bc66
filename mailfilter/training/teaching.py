"""Take one batch of inputs into the examples, or out of them. Each input counts whole or not at all."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence

from mailfilter.config import Settings
from mailfilter.errors import printable
from mailfilter.mailboxes import NO_PERMISSION, Found, Label, Skipped, read_path
from mailfilter.message.canonical import canonical, identity
from mailfilter.training import dataset, history
from mailfilter.training.database import transaction
from mailfilter.training.guard import harm_of
from mailfilter.training.progress import Progress
from mailfilter.training.receipt import Lesson, Receipt


class _Failed(Exception):
    """Rolls back; the receipts say why."""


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
    try:
        with transaction(db):
            batch = history.start_batch(
                db, "forget" if forgetting else "learn", source or _describe(lessons)
            )
            for receipt in receipts:
                _take(db, batch, receipt, settings, progress)
            taken = [receipt for receipt in receipts if not receipt.failure]
            total = Receipt(
                lessons[0],
                sum((r.counts for r in taken), Counter()),
                sum((r.skipped for r in taken), Counter()),
            )
            if (
                taken
                and not forgetting
                and not force
                and (harm := harm_of(db, batch, settings, progress))
            ):
                for receipt in taken:
                    receipt.failure, receipt.remedy = f"refused, because {harm}", "force"
            if all(receipt.failure for receipt in receipts):
                raise _Failed
            db.execute("UPDATE batches SET summary = ? WHERE id = ?", (total.summary(), batch))
            for receipt in taken:
                receipt.batch = batch
    except _Failed:
        pass
    # Forgotten text must leave the write-ahead log too, and a large batch must not stay on disk twice.
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return receipts


def labelled_messages(
    receipt: Receipt, settings: Settings, progress: Progress
) -> Iterator[tuple[Found, Label]]:
    """Read a lesson. What is skipped goes on the receipt; on a failure, that does and reading stops."""
    lesson = receipt.lesson
    read = 0
    for item in read_path(
        lesson.path,
        settings.limits.unpacked_size,
        not lesson.dropped,
        labelled=lesson.intent is not None,
    ):
        if isinstance(item, Skipped):
            receipt.skip(item.source, item.reason)
            if item.failure:
                receipt.failure = _about(item.source, item.reason, lesson)
                receipt.remedy = "sudo" if item.reason == NO_PERMISSION else None
                return
            continue
        label = "ham" if lesson.intent == "forget" else item.label or lesson.intent or item.default
        if label is None:
            where = "put it in drop/ham or drop/spam" if lesson.dropped else "use --ham or --spam"
            receipt.failure = f"nothing says whether {item.source} is ham or spam; {where}"
            return
        if item.in_trash and label == "ham" and lesson.intent != "forget":
            receipt.skip(item.source, "in Trash, where ham and spam are mixed")
            continue
        read += 1
        progress(f"Reading {lesson.path.name}", read, None)
        yield item, label
    if not read:
        causes = [_about(sources[0], reason, lesson) for reason, sources in receipt.named.items()]
        receipt.failure = "; ".join(causes[:3]) or "it holds no messages"


def _about(source: str, reason: str, lesson: Lesson) -> str:
    inside = source.removeprefix(str(lesson.path))
    return f"{lesson.path.name}{inside}: {reason}" if inside else reason


def _take(
    db: sqlite3.Connection, batch: int, receipt: Receipt, settings: Settings, progress: Progress
) -> None:
    lesson = receipt.lesson
    earlier = {
        row[0]
        for row in db.execute("SELECT example FROM teachings WHERE batch = ?", (lesson.resumes,))
    }
    cut_short = lesson.stalled_at if lesson.stalled_at in earlier else None
    try:
        with transaction(db):
            for message, label in labelled_messages(receipt, settings, progress):
                form = canonical(message.raw)
                name = identity(form)
                if lesson.intent == "forget":
                    gone = db.execute("DELETE FROM examples WHERE identity = ?", (name,)).rowcount
                    receipt.counts["forgotten" if gone else "unknown"] += 1
                    continue
                example, before = db.execute(
                    "SELECT id, label FROM examples WHERE identity = ?", (name,)
                ).fetchone() or (None, None)
                receipt.counts[label] += 1
                if lesson.intent not in (None, label):
                    receipt.counts[f"overruled to {label}"] += 1
                if example in earlier:  # a correction made since then still holds
                    cut_short = None if example == cut_short else cut_short
                    receipt.counts["duplicate"] += 1
                    continue
                receipt.counts[
                    "new" if before is None else "duplicate" if before == label else "relabelled"
                ] += 1
                if example is None:
                    example = dataset.insert(db, message, form, name, label)
                else:
                    update = "UPDATE examples SET label = ?, is_mail = max(is_mail, ?) WHERE id = ?"
                    db.execute(update, (label, not message.from_table, example))
                db.execute(
                    "INSERT OR REPLACE INTO teachings VALUES (?, ?, ?)", (example, batch, label)
                )
                receipt.last_example = example
            if receipt.failure:
                raise _Failed
            if lesson.resumes and cut_short:
                history.retract(db, lesson.resumes, [cut_short])
    except _Failed:
        pass


def _describe(lessons: Sequence[Lesson]) -> str:
    names = ", ".join(printable(lesson.path) for lesson in lessons[:3])
    return names + (f" and {len(lessons) - 3} more" if len(lessons) > 3 else "")
