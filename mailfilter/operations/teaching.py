"""Learn, forget and undo. Each returns once the model that follows from it is live."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mailfilter.config import Settings
from mailfilter.drop.folder import give_places
from mailfilter.examples import Database, batches, database, drops
from mailfilter.progress import Progress, silently
from mailfilter.service.control import ask_daemon
from mailfilter.state import State
from mailfilter.training.inputs import forget_without_examples, teach_inputs
from mailfilter.training.receipt import Input, Receipt
from mailfilter.training.remarks import add_remarks
from mailfilter.training.trainer import rebuild, training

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
        rebuild(db, settings, progress)
        add_remarks(db, receipts, settings)
        if inputs[0].kind == "forget":
            database.purge(db, lambda: progress(_WAITING_FOR_READER, 0, None))
    return receipts


def teach_singly(
    settings: Settings, inputs: Sequence[Input], teacher: str, progress: Progress = silently
) -> list[Receipt]:
    """Each as a correction, however many they are."""
    receipts = []
    with _changing_examples(settings, progress) as db:
        for given in inputs:
            receipts += teach_inputs(db, [given], teacher, settings, progress)
        rebuild(db, settings, progress)
    return receipts


def undo(
    settings: Settings, number: int | None, user: str | None = None, progress: Progress = silently
) -> list[batches.Batch]:
    """Take back all of that user's batches, or else that batch, or else the last one."""
    with _changing_examples(settings, progress) as db:
        undone = [batches.undo(db, number)] if user is None else batches.undo_user(db, user)
        rebuild(db, settings, progress)
    return undone


@contextmanager
def _changing_examples(settings: Settings, progress: Progress) -> Iterator[Database]:
    state = State(settings.state_dir)
    with training(settings, progress) as db:
        give_places(db, state)
        yield db
    ask_daemon(state)  # it answers once it has handed the model to its workers
