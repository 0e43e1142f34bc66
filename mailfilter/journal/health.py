"""How the journal stands, as far as its files show."""

from contextlib import closing
from typing import NamedTuple

from mailfilter.config import Journal
from mailfilter.journal import copies, reading
from mailfilter.senders.sightings import Sightings
from mailfilter.shared_database import Unusable
from mailfilter.state import State

_USUAL_MESSAGE = 64 * 1024  # bytes


class Health(NamedTuple):
    copy_bytes: int = 0
    problem: str | None = None  # the cause, a semicolon, and the fix


def look_at(state: State, settings: Journal, thorough: bool = False) -> Health:
    if not settings.days or not state.root.exists():
        return Health()
    try:
        with closing(Sightings(state).database) as sightings, sightings.reading():
            pass
        with reading.opened(state) as db:
            if thorough and (found := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                cause = found.splitlines()[-1]
                return Health(0, f"the journal is damaged ({cause}); delete {state.journal}")
            used, can_give_way = copies.used(db), bool(copies.oldest(db, 1))
    except Unusable as error:
        return Health(0, f"the journal cannot be used: {error}")
    if not settings.keeps_copies or can_give_way:
        return Health(used)
    if copies.disk(state)[0] < copies.LEFT_FREE + _USUAL_MESSAGE:
        cause = "the journal keeps no copies, since its disk has under 1 GB free"
        return Health(used, f"{cause}, so nothing is rejected; free some space")
    if used and used > settings.size - min(_USUAL_MESSAGE, settings.size / 10):
        cause = f"the journal is full of mail rejected in the last {copies.PROTECTED_DAYS} days"
        return Health(used, f"{cause}, so more is only flagged; raise journal.size")
    return Health(used)
