"""Teach from paths: read each, give its messages their labels, and keep its receipt."""

from collections.abc import Iterator, Sequence

from mailfilter.config import Settings
from mailfilter.errors import printable
from mailfilter.examples import Database
from mailfilter.mailboxes import NO_PERMISSION, Found, Label, Skipped, read_path
from mailfilter.progress import Progress
from mailfilter.training.receipt import Input, Receipt
from mailfilter.training.teaching import LabelledMessage, Lesson, LessonFailed, teach


class _Unlabelled(Exception):
    """A typed path has no label. That was probably a shell pattern, so none of it is done."""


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
        yield LabelledMessage(message.raw, label, not message.from_table, bool(message.label))
    if receipt.remedy == "label" and not receipt.input.dropped:
        raise _Unlabelled
    if receipt.failure:
        raise LessonFailed


def labelled_messages(
    receipt: Receipt, settings: Settings, progress: Progress
) -> Iterator[tuple[Found, Label]]:
    """What is skipped goes on the receipt. So does a failure, and reading stops there."""
    given, read = receipt.input, 0
    limit, told = settings.limits.unpacked_size, given.intent is not None
    for item in read_path(given.path, limit, follow_links=not given.dropped, labelled=told):
        if isinstance(item, Skipped) and item.deleted and given.intent == "forget":
            item = item.deleted
        if isinstance(item, Skipped):
            receipt.skip(item.source, item.reason)
            if item.failure:
                receipt.failure = _about(item.source, item.reason, given)
                receipt.remedy = "sudo" if item.reason == NO_PERMISSION else None
                return
            continue
        label = "ham" if given.intent == "forget" else item.label or given.intent or item.default
        if label is None:
            receipt.failure = f"nothing says whether {item.source} is ham or spam"
            receipt.remedy = "label"
            return
        if item.in_trash and label == "ham" and given.intent != "forget":
            receipt.skip(item.source, "in Trash, where ham and spam are mixed")
            continue
        read += 1
        progress(f"Reading {given.path.name}", read, None)
        yield item, label
    if not read:
        causes = [_about(sources[0], reason, given) for reason, sources in receipt.named.items()]
        receipt.failure = "; ".join(causes[:3]) or "it holds no messages"


def _about(source: str, reason: str, given: Input) -> str:
    inside = source.removeprefix(str(given.path))
    return f"{given.path.name}{inside}: {reason}" if inside else reason
