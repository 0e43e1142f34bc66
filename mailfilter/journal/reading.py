"""Find entries. Raises Unusable."""

import os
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
_PAGE = 1000  # entries; a reader that stayed, as under `| less`, would make the file grow


@dataclass(frozen=True)
class Search:
    to: str | None = None  # these two are an address or @domain
    author: str | None = None  # From, or the envelope's sender
    subject: str | None = None
    action: str | None = None
    since: float = 0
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
    before = 2**63 - 1
    while True:
        with opened(state) as db:
            rows = db.execute(query, values | {"before": before}).fetchall()
        yield from map(tables.entry_of, rows)
        if len(rows) < _PAGE:
            return
        before = rows[-1][0]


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
        f"WHERE {' AND '.join(conditions)} ORDER BY {leader}.number DESC LIMIT {_PAGE}"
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
