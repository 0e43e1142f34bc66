"""How things stand: the daemon, the model, the examples and what is waiting."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mailfilter.config import Settings
from mailfilter.drop.folder import waiting
from mailfilter.examples import batches, database, drops, labels
from mailfilter.imap.place import troubles
from mailfilter.journal import health, reading
from mailfilter.model.held_out import Rates
from mailfilter.model.version import STARTER, Stage
from mailfilter.operations.model import LiveModel, live_model
from mailfilter.service.control import ask_daemon
from mailfilter.service.today import saved_counts
from mailfilter.shared_database import Unusable
from mailfilter.state import State
from mailfilter.training.trainer import damage_to_examples

LATEST_BATCHES = 5
OBSERVED_DAYS = 7


@dataclass(frozen=True)
class DaemonStatus:
    pid: int
    listen: str | None  # None if it only filters accounts
    workers: int
    training: bool
    earliest_rebuild: float | None  # None once it has given up
    dropped_log_lines: int


@dataclass(frozen=True)
class ModelStatus:
    id: str
    stage: Stage
    created: float | None
    awaits_rebuild: bool  # only its corrections are up to date
    pipeline: str | None
    held_back: str | None
    contradicted: int | None
    next_stage_needs: dict[str, int] | None
    held_out: dict[str, Rates] | None


@dataclass(frozen=True)
class FailedDrop:
    path: str
    cause: str


@dataclass(frozen=True)
class Done:
    """The learned inputs that are still kept, and their size when they were read."""

    inputs: int
    bytes: int


@dataclass(frozen=True)
class JournalStatus:
    days: int
    copy_bytes: int
    size: int
    errors: int  # since the daemon started


@dataclass(frozen=True)
class Status:
    running: bool
    mode: str
    daemon: DaemonStatus | None
    accounts: list[str]
    examples: dict[str, int]
    model: ModelStatus
    today: dict[str, int]
    observed: reading.Observed | None  # in the last OBSERVED_DAYS
    journal: JournalStatus
    batches: list[batches.Batch]
    drop: str | None
    waiting: list[str]
    failed: list[FailedDrop]
    done: Done
    problems: list[str]


@dataclass(frozen=True)
class _Taught:
    examples: dict[str, int]
    mail: dict[str, int]
    latest: list[batches.Batch] = field(default_factory=list)
    filed: list[drops.Drop] = field(default_factory=list)


def status(settings: Settings, in_brief: bool = False) -> Status:
    """In brief, it lacks what takes long: the held-out rates, the observed counts, and damage."""
    state = State(settings.state_dir)
    report, model = ask_daemon(state), live_model(settings)
    problems = list(
        report["problems"] if report else filter(None, [model.problem, *troubles(settings)])
    )
    if not in_brief and (damage := damage_to_examples(settings, thorough=False)):
        problems = [damage, *(problem for problem in problems if damage not in problem)]
    journal = health.look_at(state, settings.journal)
    if journal.problem:  # the daemon's word may be less exact
        problems = [journal.problem, *(each for each in problems if "the journal" not in each)]
    errors = report.get("journal_errors", 0) if report else 0
    taught = _taught(state, model)
    sizes = [drop.size for drop in taught.filed if not drop.failure]
    return Status(
        running=report is not None,
        mode=settings.mode,
        daemon=_daemon_status(report) if report else None,
        accounts=list(map(str, settings.accounts)),
        examples=taught.examples,
        model=_model_status(model, report, taught, settings, in_brief),
        today=report["today"] if report else saved_counts(state),
        observed=None if in_brief else _observed(state, settings),
        journal=JournalStatus(
            settings.journal.days, journal.copy_bytes, settings.journal.size, errors
        ),
        batches=taught.latest,
        drop=str(state.drop) if settings.training else None,
        waiting=sorted(map(str, waiting(state))),
        failed=[FailedDrop(str(drop.path), drop.failure) for drop in taught.filed if drop.failure],
        done=Done(len(sizes), sum(sizes)),
        problems=problems,
    )


def history(settings: Settings, user: str | None = None) -> list[batches.Batch]:
    """Oldest first."""
    with database.for_reading(State(settings.state_dir)) as db:
        return [batch for batch in batches.newest_first(db) if not user or batch.is_by(user)][::-1]


def latest_batches(settings: Settings, count: int, below: int | None) -> list[batches.Batch]:
    with database.for_reading(State(settings.state_dir)) as db:
        return batches.newest_first(db, count, below or 2**63 - 1)


def _observed(state: State, settings: Settings) -> reading.Observed | None:
    if settings.only_observes and settings.journal.days:
        with suppress(Unusable):
            return reading.observed(state, time.time() - OBSERVED_DAYS * 86400)
    return None


def _daemon_status(report: dict[str, Any]) -> DaemonStatus:
    """During an upgrade, the report is the older release's."""
    return DaemonStatus(
        report["pid"],
        report["listen"],
        report["workers"],
        report["training"],
        report.get("earliest_rebuild", 0),
        report.get("dropped_log_lines", 0),
    )


def _taught(state: State, model: LiveModel) -> _Taught:
    version = model.stored.version
    try:
        with database.for_reading(state) as db:
            if latest := batches.newest_first(db, LATEST_BATCHES):
                counts = labels.counts(db), labels.counts(db, mail_only=True)
            filed = [drop for drop in drops.newest_first(db, state) if drop.is_filed]
    except database.Damaged:
        latest, filed = [], []
    if not latest:  # the model is a copy from another host, or all that is left
        none = {"ham": 0, "spam": 0}
        counts = (none, none) if version.id == STARTER else (version.examples, version.mail)
    return _Taught(*counts, latest, [drop for drop in filed if os.path.lexists(drop.path)])


def _model_status(
    model: LiveModel,
    report: dict[str, Any] | None,
    taught: _Taught,
    settings: Settings,
    in_brief: bool,
) -> ModelStatus:
    """The daemon's word counts: it may be serving a version whose files are gone."""
    model_id, stage = (report["model"], report["stage"]) if report else (model.id, model.stage)
    needs = None
    if stage == "starter":
        needs = _lacking(settings.stages.learning, taught.examples) | {"spam": 0}
    elif stage == "learning":
        needs = _lacking(settings.stages.trained, taught.mail)
    on_disk = model.id == model_id and stage != "starter"
    return ModelStatus(
        id=model_id,
        stage=stage,
        created=model.stored.version.created if on_disk else None,
        awaits_rebuild=on_disk and model.stored.version.base is not None,
        pipeline=str(model.pipeline) if on_disk else None,
        held_back=report.get("held_back", model.held_back) if report else model.held_back,
        contradicted=model.stored.version.contradicted if on_disk else None,
        next_stage_needs=needs,
        held_out=(model.held_out(settings) or None) if on_disk and not in_brief else None,
    )


def _lacking(goal: int, counts: dict[str, int]) -> dict[str, int]:
    return {label: max(goal - count, 0) for label, count in counts.items()}
