"""Find damage in examples.db.

A check reads the whole file. So the size and time of a file that proved sound are noted, our own
writing keeps the note current, and a quick look checks only a file that something else changed.
"""

import contextlib
import zlib
from collections.abc import Iterator

from mailfilter.examples import Database, database
from mailfilter.state import State

_INCOMPLETE = {
    "an example has no text": "SELECT id FROM examples EXCEPT SELECT example FROM texts",
    "an example has no history": "SELECT id FROM examples EXCEPT SELECT example FROM teachings",
    "examples are missing": "SELECT example FROM teachings EXCEPT SELECT id FROM examples",
    "batches are missing": "SELECT batch FROM teachings EXCEPT SELECT id FROM batches",
    "all examples are gone": """
        SELECT 1 FROM batches WHERE kind = 'learn' AND NOT undone
        AND summary NOT LIKE '0 new, 0 duplicate, 0 relabelled%'
        AND NOT EXISTS (SELECT 1 FROM examples)
        AND id > (SELECT coalesce(max(id), 0) FROM batches WHERE kind = 'forget')
    """,
}


def check(state: State, thorough: bool) -> None:
    """Raises Damaged, or another UserError if the file cannot be read."""
    if not state.database.exists() or (not thorough and _is_noted_sound(state)):
        return
    signature = _signature(state)
    _note(state, "")
    with database.as_stored(state) as db, database.transaction(db):
        if cause := damage_in(db):
            raise database.Damaged(state.database, cause)
    _note(state, signature)


def damage_in(db: Database) -> str | None:
    verdict = db.execute("PRAGMA integrity_check(1)").fetchone()[0]
    if verdict != "ok":
        return str(verdict).splitlines()[-1]
    for cause, query in _INCOMPLETE.items():
        if db.execute(query).fetchone():
            return cause
    for example, raw in db.execute("SELECT example, raw FROM texts"):
        try:
            zlib.decompress(raw)  # SQLite keeps no checksums, but zlib does
        except (zlib.error, TypeError):
            return f"the text of example {example} cannot be read"
    return None


@contextlib.contextmanager
def own_changes(state: State) -> Iterator[None]:
    """Around our own writing: a file that was sound before it is sound after it."""
    was_sound = not state.database.exists() or _is_noted_sound(state)
    try:
        yield
    except database.Damaged:
        _note(state, "")
        raise
    if was_sound:
        _note(state, _signature(state))


def _signature(state: State) -> str:
    status = state.database.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def _is_noted_sound(state: State) -> bool:
    try:
        return state.soundness.read_text("latin-1") == _signature(state)
    except OSError:
        return False


def _note(state: State, signature: str) -> None:
    with contextlib.suppress(OSError), state.as_owner():  # without it, we only check again
        state.soundness.touch(0o600)
        state.soundness.write_text(signature)
