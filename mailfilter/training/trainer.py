"""Keep the published model equal to what the stored examples give."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.model import store
from mailfilter.model.version import STARTER
from mailfilter.state import State
from mailfilter.training import database, history
from mailfilter.training.progress import Progress


@contextmanager
def training(settings: Settings, progress: Progress) -> Iterator[sqlite3.Connection]:
    """The database, for the one process at a time that may change examples and models."""
    if not settings.training:
        raise UserError(
            "this host only follows models (training: false); run this on the one that trains"
        )
    state = State(settings.state_dir)
    state.create()
    with (
        state.lock("training", lambda: progress("Waiting for other training to end", 0, None)),
        database.connect(state) as db,
    ):
        yield db


def is_stale(db: sqlite3.Connection, settings: Settings) -> bool:
    if not history.batches(db, 1):  # nothing was ever taught here: leave a copied model alone
        return False
    try:
        live = store.read_current(State(settings.state_dir).models).version.id
    except store.BadModel:
        return True
    return live != history.wanted_model(db, settings.stages)


def rebuild(db: sqlite3.Connection, settings: Settings, progress: Progress) -> None:
    if not is_stale(db, settings):
        return
    state, wanted = State(settings.state_dir), history.wanted_model(db, settings.stages)
    if wanted == STARTER:
        with state.as_owner():
            store.make_current(state.models, STARTER)
        return
    progress("Training", 0, None)
    from mailfilter.training import dataset, recipe  # NumPy and scikit-learn stay out of the daemon

    with database.transaction(db):
        dataset.refresh_features(db)
    version, files = recipe.train(
        dataset.load(db), wanted, lambda done, total: progress("Training", done, total)
    )
    with state.as_owner():
        store.publish(state.models, version, files)
