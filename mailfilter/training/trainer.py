"""Keep the published model equal to what the stored examples give."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from mailfilter.config import Settings, Stages
from mailfilter.errors import UserError
from mailfilter.examples import Database, batches, database, health, labels, people
from mailfilter.examples.backup import take_rules_from_restored
from mailfilter.model import store
from mailfilter.model.version import FEATURE_VERSION, FORMAT, STARTER, Version
from mailfilter.progress import Progress, silently
from mailfilter.senders import facts
from mailfilter.state import State

# Any change to these may change what the same examples give.
_RECIPE_SOURCES = ("recipe/*.py", "model/*.py", "training/building.py", "training/dataset.py")


@contextmanager
def training(settings: Settings, progress: Progress) -> Iterator[Database]:
    """The database, for the one process at a time that may change examples and models."""
    if not settings.training:
        raise UserError(
            "this host only follows models (training: false); run this on the one that trains"
        )
    state = State(settings.state_dir)
    state.create()
    with state.lock("training", lambda: progress("Waiting for other training to end", 0, None)):
        require_examples_of_model(settings)
        take_rules_from_restored(state)
        with health.own_changes(state), database.for_writing(state) as db:
            yield db


def require_examples_of_model(settings: Settings) -> None:
    """Teaching a database that has lost its examples would replace the model that they gave."""
    state = State(settings.state_dir)
    try:
        has_own_model = settings.training and store.current_id(state.models) != STARTER
    except store.BadModel:
        return
    if has_own_model and not batches.were_taught(state):
        raise UserError(
            f"{state.database} has lost the examples that the live model was built from; "
            f"restore it from a backup, or delete {state.models} to start anew"
        )


def damage_to_examples(settings: Settings, thorough: bool) -> str | None:
    """What is wrong with the database, and the fix."""
    try:
        health.check(State(settings.state_dir), thorough)
        require_examples_of_model(settings)
    except UserError as error:
        return str(error)
    return None


def wanted_model(db: Database, stages: Stages) -> str:
    """The id of the model that the recipe gives on these examples, whatever their order."""
    if _is_too_few(db, stages):
        return STARTER
    digest = hashlib.sha256(f"{FORMAT} {FEATURE_VERSION} {_recipe_digest()}".encode())
    for example in labels.labelled(db):
        digest.update(
            example.identity + f"{example.label} {example.is_mail:d} {example.singly:d}".encode()
        )
    return digest.hexdigest()[:12]


def _is_too_few(db: Database, stages: Stages) -> bool:
    return labels.counts(db)["ham"] < stages.learning


@cache
def _recipe_digest() -> str:
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in _RECIPE_SOURCES for path in package.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths))
    digest.update(str(store.read_starter().version.files[store.KNOWLEDGE]).encode())
    return digest.hexdigest()


def is_stale(db: Database, settings: Settings) -> bool:
    """Whether models/ lags behind the examples."""
    state = State(settings.state_dir)
    return _has_stale_model(db, settings) or not facts.is_published(state, _people(db))


def _people(db: Database) -> bytes:
    return facts.pack(people.standing(db))


def _has_stale_model(db: Database, settings: Settings) -> bool:
    if not batches.newest_first(db, 1):
        return False
    try:
        live = store.read_current(State(settings.state_dir).models)
        if live.version.base:
            return True
        live.check_all_files()
    except store.BadModel:
        return True
    return live.version.id != wanted_model(db, settings.stages)


def publish_people(db: Database, settings: Settings) -> None:
    facts.publish(State(settings.state_dir), _people(db))


def rebuild(db: Database, settings: Settings, progress: Progress) -> None:
    """Call with the training lock held."""
    state = State(settings.state_dir)
    if _needs_building(db, settings):
        # The daemon ends a rebuild of its own when it sees the first of these.
        with state.lock("overtaking", lambda: None), state.lock("building", lambda: None):
            progress("Training", 0, None)
            version, files = _build(db, settings)
        with state.as_owner():
            store.add(state.models, version, files)
            store.make_current(state.models, version.id)


def rebuild_aside(settings: Settings) -> None:
    """Without the training lock for most of the time, so that corrections need not wait."""
    from mailfilter.training.amending import amend

    state = State(settings.state_dir)
    with training(settings, silently) as db:
        if not _needs_building(db, settings):
            return
        replaced = _last_built(state)
    with database.for_reading(state) as view:
        with state.lock("building", lambda: None), database.transaction(view):
            version, files = _build(view, settings)
        with training(settings, silently) as db:
            if _last_built(state) != replaced:  # a command has been quicker
                return
            store.add(state.models, version, files)
            if wanted_model(db, settings.stages) == version.id:
                store.make_current(state.models, version.id)
            else:
                amend(db, state, store.read(state.models / version.id), is_behind=True)


def _last_built(state: State) -> tuple[str, float]:
    version = store.read_best(state.models)[0].version
    return version.base or version.id, version.created


def _needs_building(db: Database, settings: Settings) -> bool:
    """All else that models/ lacks is done here."""
    publish_people(db, settings)
    if not _has_stale_model(db, settings):
        return False
    state = State(settings.state_dir)
    if _is_too_few(db, settings.stages):
        with state.as_owner():
            store.make_current(state.models, STARTER)
        return False
    # NumPy and scikit-learn stay out of the supervisor, which imports this module.
    from mailfilter.examples import features

    with database.transaction(db):
        features.refresh(db)
    return True


def _build(db: Database, settings: Settings) -> tuple[Version, dict[str, bytes]]:
    from mailfilter.training import building, dataset

    return building.build(dataset.load(db), wanted_model(db, settings.stages))
