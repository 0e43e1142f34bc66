"""Teach from paths: each is one lesson, and gets a receipt."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from mailfilter.config import Settings
from mailfilter.errors import printable
from mailfilter.examples import Database
from mailfilter.journal import deleting
from mailfilter.journal.reading import entry_named
from mailfilter.message.tags import subject_tag
from mailfilter.progress import Progress
from mailfilter.state import State
from mailfilter.training.labelling import labelled_messages
from mailfilter.training.people import Reader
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
    receipts, people = [Receipt(given) for given in inputs], Reader(State(settings.state_dir))
    lessons = [
        Lesson(
            printable(receipt.input.path),
            _messages(receipt, people, settings, progress),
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
    _forget_in_journal(receipts, settings)
    return receipts


def forget_without_examples(
    inputs: Sequence[Input], settings: Settings, progress: Progress
) -> list[Receipt]:
    """On a host that has only a journal."""
    receipts, people = [Receipt(given) for given in inputs], Reader(State(settings.state_dir))
    for receipt in receipts:
        with suppress(LessonFailed):
            messages = _messages(receipt, people, settings, progress)
            receipt.tally.identities = {message.identified() for message in messages}
    _forget_in_journal(receipts, settings)
    return receipts


def _forget_in_journal(receipts: list[Receipt], settings: Settings) -> None:
    tallies = [receipt.tally for receipt in receipts if not receipt.failure]
    if identities := {name for tally in tallies for name in tally.identities}:
        entries = deleting.forget(State(settings.state_dir), identities)
        for tally in tallies:
            tally.counts["journal"] = sum(entry.identity in tally.identities for entry in entries)


def _messages(
    receipt: Receipt, people: Reader, settings: Settings, progress: Progress
) -> Iterator[LabelledMessage]:
    given = receipt.input
    if given.kind == "forget" and (entry := entry_named(State(settings.state_dir), given.path)):
        yield LabelledMessage(b"", "spam", identity=entry.identity)
        return
    for message, label in labelled_messages(receipt, settings, progress):
        if tag := subject_tag(message.raw):
            receipt.tags[label, tag] += 1
        is_mail, certain = not message.from_table, bool(message.label)
        facts = people.facts_of(message, label, given.mover) if is_mail else []
        receipt.tally.counts["sent"] += message.is_sent and bool(facts)
        yield LabelledMessage(message.raw, label, is_mail, certain, message.folder, facts)
    if receipt.remedy == "label" and not receipt.input.dropped:
        raise _Unlabelled
    if receipt.failure:
        raise LessonFailed
