"""Learn, forget and undo. Each returns once the model that follows from it is live."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mailfilter.config import Settings
from mailfilter.drop.folder import give_places
from mailfilter.examples import Database, batches, database, drops
from mailfilter.progress import Progress, silently
from mailfilter.service.control import ask_daemon
from mailfilter.state import State
from mailfilter.training.inputs import teach_inputs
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


def undo(settings: Settings, number: int | None, progress: Progress = silently) -> batches.Batch:
    """Take back that batch, or else the last one."""
    with _changing_examples(settings, progress) as db:
        batch = batches.undo(db, number)
        rebuild(db, settings, progress)
    return batch


@contextmanager
def _changing_examples(settings: Settings, progress: Progress) -> Iterator[Database]:
    state = State(settings.state_dir)
    with training(settings, progress) as db:
        give_places(db, state)
        yield db
    ask_daemon(state)  # it answers once it has handed the model to its workers
