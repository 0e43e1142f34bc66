"""`mailfilter status`."""

import argparse
import dataclasses
import json
import time
from collections.abc import Iterator

from mailfilter.cli.basics import settings_of, when
from mailfilter.cli.history import describe
from mailfilter.errors import printable
from mailfilter.operations.status import OBSERVED_DAYS, Status, status

_LISTED = 5
_ACTIONS = "{accept} accepted, {flag} flagged, {reject} rejected"


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="one JSON object")


def run(args: argparse.Namespace) -> int:
    now = status(settings_of(args))
    if args.json:
        print(json.dumps(_plain(now)))
        return 0
    for title, lines in _sections(now):
        for number, line in enumerate(lines):
            print(printable(f"{'' if number else title:13}{line}"))
    return 0


def _plain(value: object) -> object:
    """With named tuples as objects, not as lists."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _rebuild(now: Status) -> str:
    if not now.drop:
        return "follows on the host that trains"
    if not now.daemon:
        return "follows when the daemon runs"
    if now.daemon.earliest_rebuild is None:
        return "is given up; see Problems"
    is_soon = now.daemon.earliest_rebuild < time.time() + 60
    later = "" if is_soon else f", and not before {when(now.daemon.earliest_rebuild)}"
    return f"follows when teaching has gone quiet{later}"


def _sections(now: Status) -> Iterator[tuple[str, list[str]]]:
    daemon, model = now.daemon, now.model
    if daemon:
        busy = ", training now" if daemon.training else ""
        where = f"on {daemon.listen}" if daemon.listen else "without SMTP"
        yield "Daemon", [f"running {where} (workers: {daemon.workers}){busy}"]
        if dropped := daemon.dropped_log_lines:
            yield "Log", [f"{dropped} lines of the log were dropped, as its reader fell behind"]
    else:
        yield "Daemon", ["not running"]
    yield "Accounts", _some(now.accounts)
    yield "Problems", now.problems
    yield "Model", [model.id + (f", built {when(model.created)}" if model.created else "")]
    yield "Rebuild", [_rebuild(now)] if model.awaits_rebuild else []
    yield "Stage", [model.stage + (f": {model.held_back}" if model.held_back else "")]
    if needs := model.next_stage_needs:
        more = " and ".join(f"{count} more {label}" for label, count in needs.items() if count)
        yield "Next stage", [f"needs {more or 'the model to be rebuilt'}"]
    against = f"; the rest contradict {model.contradicted}" if model.contradicted else ""
    yield "Examples", [f"{now.examples['ham']} ham, {now.examples['spam']} spam{against}"]
    rates = [
        f"{action} at {at.threshold} catches {at}" for action, at in (model.held_out or {}).items()
    ]
    yield "Held out", rates
    if now.mode == "observe":
        yield "Mode", ["observe: all mail passes unchanged; below is what would have been done"]
    yield "Today", [_ACTIONS.format(**now.today)]
    yield "Observed", _observed(now)
    yield "Journal", _journal(now)
    if now.drop:
        held = f"done/ holds {now.done.inputs} inputs, {now.done.bytes / 2**20:.1f} MB"
        yield "Drop folder", [now.drop, held]
    yield "Waiting", _some(now.waiting)
    yield "Failed", _some([f"{drop.path}: {drop.cause}" for drop in now.failed])
    yield "Batches", [describe(batch).lstrip() for batch in now.batches]


def _observed(now: Status) -> list[str]:
    if not (seen := now.observed):
        return []
    lines = [f"in {OBSERVED_DAYS} days: {_ACTIONS.format(**seen.actions)}"]
    if not seen.other_flagged:
        return [*lines, "none had another filter's flag; that filter must run before this one"]
    return [
        *lines,
        f"the other filter flagged {seen.other_flagged}; we disagree on "
        f"{seen.only_we + seen.only_other} (mailfilter log --disagree)",
        f"{seen.only_we} only we would have caught, and {seen.only_other} only the other filter",
    ]


def _journal(now: Status) -> list[str]:
    journal = now.journal
    if not journal.days:
        return ["off"]
    copies = f"{journal.copy_bytes / 2**20:,.1f} of {journal.size / 2**20:,.0f} MB"
    lines = [f"keeps {journal.days} days; copies take {copies}"]
    if journal.errors:
        lines.append(f"{journal.errors} writes have failed since the daemon started")
    return lines


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _LISTED
    return [*lines[:_LISTED], f"and {more} more"] if more > 0 else lines
