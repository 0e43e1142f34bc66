"""The journal beside the examples: which mail has been taught, and which would teach the most."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from mailfilter.config import Settings
from mailfilter.counters import ACTIONS
from mailfilter.errors import UserError
from mailfilter.examples import database, labels, texts
from mailfilter.journal import reading
from mailfilter.journal.entry import Entry
from mailfilter.label import Label
from mailfilter.state import State
from mailfilter.training.sources import excerpt_of_copy

_QUEUE_AMONG, _QUEUE_CANDIDATES = 20_000, 1000  # the newest copies, and the least certain of them
_SEARCH_SECONDS = 0.15


class Row(NamedTuple):
    entry: Entry
    taught: Label | None


class Day(NamedTuple):
    day: date
    counts: dict[str, int]  # by action


class Example(NamedTuple):
    label: Label
    is_vouched_for: bool  # it was taught singly
    raw: bytes


def search(
    settings: Settings, wanted: reading.Search, before: int | None, most: int
) -> tuple[list[Row], reading.Page]:
    page = reading.page(State(settings.state_dir), wanted, before, most, _SEARCH_SECONDS)
    return with_labels(settings, page.entries), page


def queue(settings: Settings, most: int) -> list[Row]:
    """Untaught mail that the model is least sure of. A sender's next message would teach little."""
    candidates = reading.least_certain(State(settings.state_dir), _QUEUE_AMONG, _QUEUE_CANDIDATES)
    untaught = [row for row in with_labels(settings, candidates) if not row.taught]
    first_of_sender = {row.entry.author or row.entry.id: row for row in reversed(untaught)}
    chosen = {row.entry.id for row in first_of_sender.values()}
    return [row for row in untaught if row.entry.id in chosen][:most]


def with_labels(settings: Settings, entries: Iterable[Entry]) -> list[Row]:
    rows = [Row(entry, None) for entry in entries]
    with suppress(database.Damaged), database.for_reading(State(settings.state_dir)) as db:
        found = (texts.find(db, row.entry.identity) for row in rows)
        return [Row(row.entry, e.label if e else None) for row, e in zip(rows, found, strict=True)]
    return rows


def days(settings: Settings, count: int) -> list[Day]:
    """Up to today."""
    dates = [date.today() - timedelta(ago) for ago in reversed(range(count))]
    periods = [(start_of(day), start_of(day + timedelta(1))) for day in dates]
    found = {each: reading.count(State(settings.state_dir), periods, each) for each in ACTIONS}
    return [Day(day, {each: found[each][n] for each in ACTIONS}) for n, day in enumerate(dates)]


def start_of(day: date) -> float:
    return datetime.combine(day, time()).timestamp()


def message_of(settings: Settings, entry: Entry) -> bytes:
    """All of its copy that reading needs."""
    return excerpt_of_copy(State(settings.state_dir), entry)


def example(settings: Settings, identity: bytes) -> Example:
    with database.for_reading(State(settings.state_dir)) as db, database.transaction(db):
        if not (found := texts.find(db, identity)):
            raise UserError("there is no such example; it may have been forgotten or taken back")
        raw = texts.text_of(db, found.id)
        return Example(found.label, labels.is_vouched_for(db, found.id), raw)


def still_doubtful(settings: Settings, labelled: Iterable[tuple[bytes, str]]) -> set[bytes]:
    """Of these identities and labels, those that nobody has confirmed or corrected."""
    with database.for_reading(State(settings.state_dir)) as db, database.transaction(db):
        return {
            identity
            for identity, label in labelled
            if (found := texts.find(db, identity))
            and found.label == label
            and not labels.is_vouched_for(db, found.id)
        }
