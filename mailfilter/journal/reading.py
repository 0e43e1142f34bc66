"""Find entries. Raises Unusable."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mailfilter.errors import UserError
from mailfilter.journal import tables
from mailfilter.journal.entry import ID, Entry, number_at
from mailfilter.shared_database import Connection
from mailfilter.state import State

_PATIENCE_SECONDS = 5
_END_OF_TIME = 2**33
_PAGE = 1000  # entries; a reader that stayed, as under `| less`, would make the file grow
_STRETCHES = 200
_ENDS = "SELECT (SELECT min(number) FROM entries), (SELECT max(number) FROM entries)"


@dataclass(frozen=True)
class Search:
    to: str | None = None  # these two are an address or @domain
    author: str | None = None  # From, or the envelope's sender
    subject: str | None = None
    action: str | None = None
    since: float = 0
    until: float = _END_OF_TIME
    disagreeing: bool = False


class Observed(NamedTuple):
    """What we would have done, and how that compares with another filter's flag."""

    actions: dict[str, int]
    other_flagged: int
    only_we: int
    only_other: int


@contextmanager
def opened(state: State) -> Iterator[Connection]:
    with closing(tables.database(state, _PATIENCE_SECONDS)) as journal, journal.reading() as db:
        yield db


def find(state: State, entry_id: str) -> Entry | None:
    with opened(state) as db:
        query = f"{tables.SELECT} WHERE entries.id = ? ORDER BY number DESC"
        row = db.execute(query, (entry_id.lower().encode(errors="replace").decode(),)).fetchone()
    return tables.entry_of(row) if row else None


def require(state: State, entry_id: str) -> Entry:
    if entry := find(state, entry_id):
        return entry
    raise UserError(
        f"{entry_id}: no such message in the journal; it may be older than `journal.days`, or "
        "have come through another host"
    )


def entry_named(state: State, path: Path) -> Entry | None:
    """An id may stand for the path of a message. None if this is not meant as one."""
    is_id = ID.fullmatch(str(path).lower()) and not os.path.lexists(path)
    return require(state, str(path)) if is_id else None


def newest_first(state: State, search: Search) -> Iterator[Entry]:
    query, values = _query(search)
    before = number_at(search.until)
    while True:
        with opened(state) as db:
            rows = db.execute(query, values | {"before": before, "most": _PAGE}).fetchall()
        yield from map(tables.entry_of, rows)
        if len(rows) < _PAGE:
            return
        before = rows[-1][0]


class Page(NamedTuple):
    entries: list[Entry]
    before: int | None  # the number from which to go on, unless all has been searched
    is_cut_short: bool = False  # by the time that it may take

    @property
    def before_time(self) -> float:
        return (self.before or 0) / number_at(1)


def page(state: State, search: Search, before: int | None, most: int, seconds: float) -> Page:
    """Newest first. No index helps with a subject, so the search goes a stretch at a time."""
    query, values = _query(search)
    deadline, entries = time.monotonic() + seconds, list[Entry]()
    with opened(state) as db:
        first, last = db.execute(_ENDS).fetchone()
        first = max(first or 0, number_at(search.since))
        end = min(number_at(search.until), (last or 0) + 1)
        stretch, end = (end - first) // _STRETCHES + 1, min(end, before or end)
        while end > first:
            if time.monotonic() > deadline:
                return Page(entries, end, is_cut_short=True)
            start = max(end - stretch, first)
            limits = {"since": start, "before": end, "most": most + 1 - len(entries)}
            entries += map(tables.entry_of, db.execute(query, values | limits))
            if len(entries) > most:
                return Page(entries[:most], entries[most - 1].number)
            end = start
    return Page(entries, None)


def count(state: State, periods: list[tuple[float, float]], action: str) -> list[int]:
    query = "SELECT count(*) FROM entries WHERE action = ? AND number >= ? AND number < ?"
    with opened(state) as db:
        return [db.execute(query, (action, *map(number_at, p))).fetchone()[0] for p in periods]


def least_certain(state: State, among: int, most: int) -> list[Entry]:
    """Of the newest that have a copy, those in some doubt; the nearest to a half first."""
    query = """
        SELECT entries.*, bytes FROM (SELECT * FROM copies ORDER BY number DESC LIMIT ?)
        CROSS JOIN entries USING (number)
        WHERE probability BETWEEN 0.02 AND 0.995 AND reason != 'correction'
        ORDER BY abs(probability - 0.5), number DESC LIMIT ?
    """
    with opened(state) as db:
        return list(map(tables.entry_of, db.execute(query, (among, most))))


def _query(search: Search) -> tuple[str, dict[str, object]]:
    values: dict[str, object] = {"since": number_at(search.since)}
    source, leader, conditions = "entries", "entries", []
    for role, who in (("from", search.author), ("to", search.to)):
        if not who:
            continue
        values[role] = tables.name(role, who)
        if leader == "entries":  # the first name leads the search
            source, leader = "names CROSS JOIN entries USING (number)", "names"
            conditions.append(f"name = :{role}")
        else:
            also = f"SELECT 1 FROM names WHERE name = :{role} AND number = entries.number"
            conditions.append(f"EXISTS ({also})")
    conditions.append(f"{leader}.number >= :since AND {leader}.number < :before")
    if search.subject:
        values["subject"] = search.subject.encode(errors="replace").decode()
        conditions.append("instr(lower(subject), lower(:subject))")
    if search.action:
        values["action"] = search.action
        conditions.append("action = :action")
    if search.disagreeing:
        conditions.append("observed AND action != 'none' AND other_flagged = (action = 'accept')")
    query = (
        f"SELECT entries.*, bytes FROM {source} LEFT JOIN copies USING (number) "
        f"WHERE {' AND '.join(conditions)} ORDER BY {leader}.number DESC LIMIT :most"
    )
    return query, values


def observed(state: State, since: float) -> Observed:
    query = (
        "SELECT action, other_flagged, count(*) FROM entries "
        "WHERE number >= ? AND observed AND action != 'none' GROUP BY 1, 2"
    )
    with opened(state) as db:
        rows = db.execute(query, (number_at(since),)).fetchall()
    counts = Counter({(action, bool(flagged)): count for action, flagged, count in rows})
    actions = ("accept", "flag", "reject")
    return Observed(
        {action: counts[action, False] + counts[action, True] for action in actions},
        other_flagged=sum(counts[action, True] for action in actions),
        only_we=counts["flag", False] + counts["reject", False],
        only_other=counts["accept", True],
    )
