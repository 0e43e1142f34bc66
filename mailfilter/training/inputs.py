"""Teach from paths: each is one lesson, and gets a receipt."""

from collections.abc import Iterator, Sequence

from mailfilter.config import Settings
from mailfilter.errors import printable
from mailfilter.examples import Database
from mailfilter.message.tags import subject_tag
from mailfilter.progress import Progress
from mailfilter.training.labelling import labelled_messages
from mailfilter.training.receipt import Input, Receipt
from mailfilter.training.teaching import LabelledMessage, Lesson, LessonFailed, teach


class _Unlabelled(Exception):
    """A typed path has no label, so the command is not as meant, and none of it is done."""


def teach_inputs(
    db: Database,
    inputs: Sequence[Input],
    teacher: str,
    settings: Settings,
    progress: Progress,
    *,
    force: bool = False,
    source: str | None = None,
    continues: int | None = None,
) -> list[Receipt]:
    """As one batch. The inputs all forget, or all learn."""
    receipts = [Receipt(given) for given in inputs]
    lessons = [
        Lesson(
            printable(receipt.input.path),
            _messages(receipt, settings, progress),
            receipt.input.place,
            receipt.input.stalled_at,
            receipt.tally,
        )
        for receipt in receipts
    ]
    try:
        taught = teach(
            db,
            lessons,
            teacher,
            settings,
            progress,
            kind=inputs[0].kind,
            force=force,
            source=source,
            continues=continues,
        )
    except _Unlabelled:
        return [receipt for receipt in receipts if receipt.remedy == "label"]
    for receipt in receipts:
        if not receipt.failure:
            receipt.batch = taught.batch
            if taught.refusal:
                receipt.failure, receipt.remedy = f"refused, because {taught.refusal}", "force"
    return receipts


def _messages(
    receipt: Receipt, settings: Settings, progress: Progress
) -> Iterator[LabelledMessage]:
    for message, label in labelled_messages(receipt, settings, progress):
        if tag := subject_tag(message.raw):
            receipt.tags[label, tag] += 1
        is_mail, certain = not message.from_table, bool(message.label)
        yield LabelledMessage(message.raw, label, is_mail, certain, message.folder)
    if receipt.remedy == "label" and not receipt.input.dropped:
        raise _Unlabelled
    if receipt.failure:
        raise LessonFailed
