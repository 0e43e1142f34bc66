"""Learn, forget and undo. Unless in haste, each returns once the model is rebuilt and live."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mailfilter.config import Settings
from mailfilter.drop.folder import give_places
from mailfilter.errors import UserError
from mailfilter.examples import Database, batches, database, drops, texts
from mailfilter.label import Label
from mailfilter.progress import Progress, silently
from mailfilter.service.control import ask_daemon
from mailfilter.state import State
from mailfilter.training import teaching
from mailfilter.training.amending import amend_live
from mailfilter.training.inputs import forget_without_examples, teach_inputs
from mailfilter.training.receipt import Input, Receipt
from mailfilter.training.remarks import add_remarks
from mailfilter.training.trainer import publish_people, rebuild, training

_WAITING_FOR_READER = (
    "Waiting for a command that still reads the examples (such as evaluate, export or backup), "
    "to overwrite the text"
)


def teach(
    settings: Settings,
    inputs: Sequence[Input],
    teacher: str,
    progress: Progress = silently,
    force: bool = False,
) -> list[Receipt]:
    """Learn the inputs as one batch; or forget them, if that is their intent."""
    state = State(settings.state_dir)
    if inputs[0].kind == "forget" and not settings.training:
        return forget_without_examples(inputs, settings, progress)
    with _changing_examples(settings, progress) as db:
        receipts = teach_inputs(db, inputs, teacher, settings, progress, force=force)
        for receipt in receipts:  # a failed drop that has now been learned is a failure no more
            path = receipt.input.path.absolute()
            if not receipt.failure and path.parent == state.failed:
                drops.strike(db, state, path)
        _update_model(db, settings, progress)
        add_remarks(db, receipts, settings)
        if inputs[0].kind == "forget":
            database.purge(db, lambda: progress(_WAITING_FOR_READER, 0, None))
    return receipts


def teach_singly(
    settings: Settings,
    inputs: Sequence[Input],
    teacher: str,
    progress: Progress = silently,
    in_haste: bool = False,
) -> list[Receipt]:
    """Each as a correction, however many they are."""
    receipts = []
    with _changing_examples(settings, progress) as db:
        for given in inputs:
            receipts += teach_inputs(db, [given], teacher, settings, progress)
        _update_model(db, settings, progress, in_haste)
    return receipts


def relabel(
    settings: Settings, identity: bytes, label: Label, teacher: str, progress: Progress
) -> int | None:
    """Teach a stored example singly, in haste. Return the batch."""
    with _changing_examples(settings, progress) as db:
        if not (example := texts.find(db, identity)):
            raise UserError("that example has been forgotten or taken back")
        message = teaching.LabelledMessage(texts.text_of(db, example.id), label, example.is_mail)
        lesson = teaching.Lesson(f"example {example.id}", [message])
        batch = teaching.teach(db, [lesson], teacher, settings).batch
        _update_model(db, settings, progress, in_haste=True)
    return batch


def undo(
    settings: Settings, number: int | None, user: str | None = None, progress: Progress = silently
) -> list[batches.Batch]:
    """Take back all of that user's batches, or else that batch, or else the last one."""
    with _changing_examples(settings, progress) as db:
        undone = [batches.undo(db, number)] if user is None else batches.undo_user(db, user)
        _update_model(db, settings, progress)
    return undone


def undo_each(settings: Settings, numbers: Sequence[int], progress: Progress) -> None:
    """In haste, if they were corrections."""
    with _changing_examples(settings, progress) as db:
        with database.transaction(db):
            undone = [batches.undo(db, number) for number in numbers]
        _update_model(db, settings, progress, all(batch.singly for batch in undone))


def _update_model(
    db: Database, settings: Settings, progress: Progress, in_haste: bool = False
) -> None:
    """Corrections are live first. In haste, the rebuild that follows is left to the daemon."""
    if amend_live(db, settings, is_behind=in_haste) and in_haste:
        publish_people(db, settings)
    else:
        rebuild(db, settings, progress)


@contextmanager
def _changing_examples(settings: Settings, progress: Progress) -> Iterator[Database]:
    state = State(settings.state_dir)
    with training(settings, progress) as db:
        give_places(db, state)
        yield db
    ask_daemon(state)  # it answers once it has handed the model to its workers
