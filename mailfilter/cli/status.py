"""`mailfilter status`."""

import argparse
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from mailfilter.cli.common import settings_of, when
from mailfilter.cli.history import describe
from mailfilter.config import Settings
from mailfilter.errors import printable
from mailfilter.model import store
from mailfilter.model.version import STARTER, Version
from mailfilter.policy import held_back
from mailfilter.service.control import ask_daemon
from mailfilter.service.today import saved_counts
from mailfilter.state import State
from mailfilter.training import database, drops, history

_LISTED = 5


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="one JSON object")


def run(args: argparse.Namespace) -> int:
    status = _gather(settings_of(args))
    print(json.dumps(status) if args.json else "\n".join(map(printable, _lines(status))))
    return 0


def _gather(settings: Settings) -> dict[str, Any]:
    state = State(settings.state_dir)
    daemon = ask_daemon(state)
    stored, problem = store.read_best(state.models)
    version = stored.version
    with database.read_only(state) as db:
        examples, mail = history.counts(db), history.counts(db, mail_only=True)
        batches, failures = history.batches(db, _LISTED), drops.failures(db, state)
        kept = drops.held_in_done(db, state)
    model_id, stage = (
        (daemon["model"], daemon["stage"])
        if daemon
        else (version.id, version.stage(settings.stages))
    )
    if not batches and version.id != STARTER:  # the model is a copy from another host
        examples, mail = version.examples, version.mail
    goal, have = (
        (settings.stages.learning, examples)
        if stage == "starter"
        else (settings.stages.trained, mail)
    )
    own = version.id == model_id and stage != "starter"
    return {
        "running": bool(daemon),
        "daemon": daemon
        and {
            name: daemon[name]
            for name in ("pid", "listen", "workers", "training", "dropped_log_lines")
        },
        "examples": examples,
        "model": {
            "id": model_id,
            "stage": stage,
            "created": version.created if own else None,
            "pipeline": str(stored.folder / store.PIPELINE) if own else None,
            "held_back": held_back(stage, settings),
            "next_stage_needs": None
            if stage == "trained"
            else {label: max(goal - count, 0) for label, count in have.items()},
            "held_out": _held_out(version, settings) if own else None,
        },
        "today": daemon["today"] if daemon else saved_counts(state),
        "batches": [batch._asdict() for batch in batches],
        "drop": str(state.drop) if settings.training else None,
        "waiting": sorted(map(str, drops.waiting(state))),
        "failed": [{"path": str(entry.path), "cause": entry.failure} for entry in failures],
        "done": dict(zip(("inputs", "bytes"), kept, strict=True)),
        "problems": daemon["problems"] if daemon else [problem] * bool(problem),
    }


def _held_out(version: Version, settings: Settings) -> dict[str, dict[str, float]]:
    thresholds = dataclasses.asdict(settings.thresholds).items()
    return {name: version.held_out_at(at) for name, at in thresholds if at}


def _lines(status: dict[str, Any]) -> Iterator[str]:
    for title, lines in _sections(status):
        for number, line in enumerate(lines):
            yield f"{'' if number else title:13}{line}"


def _sections(status: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    daemon, model, done = status["daemon"], status["model"], status["done"]
    if daemon:
        busy = ", training now" * daemon["training"]
        yield "Daemon", [f"running on {daemon['listen']} (workers: {daemon['workers']}){busy}"]
        if dropped := daemon["dropped_log_lines"]:
            yield "Log", [f"{dropped} lines of the log were dropped, as its reader fell behind"]
    else:
        yield "Daemon", ["not running"]
    yield "Problems", status["problems"]
    yield "Model", [model["id"] + (f", built {when(model['created'])}" if model["created"] else "")]
    yield "Stage", [model["stage"] + (f": {model['held_back']}" if model["held_back"] else "")]
    if needs := model["next_stage_needs"]:
        yield "Next stage", ["needs {ham} more ham and {spam} more spam".format(**needs)]
    yield "Examples", ["{ham} ham, {spam} spam".format(**status["examples"])]
    rate = "{} at {threshold} catches {ham:.2%} of ham and {spam:.1%} of spam"
    yield "Held out", [rate.format(name, **at) for name, at in (model["held_out"] or {}).items()]
    today = "{accept} accepted, {flag} flagged, {reject} rejected"
    yield "Today", [today.format(**status["today"])]
    if status["drop"]:
        held = f"done/ holds {done['inputs']} inputs, {done['bytes'] / 2**20:.1f} MB"
        yield "Drop folder", [status["drop"], held]
    yield "Waiting", _some(status["waiting"])
    yield "Failed", _some([f"{entry['path']}: {entry['cause']}" for entry in status["failed"]])
    yield "Batches", [describe(history.Batch(**batch)).lstrip() for batch in status["batches"]]


def _some(lines: list[str]) -> list[str]:
    return lines[:_LISTED] + [f"and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)
