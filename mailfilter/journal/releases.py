"""Which message `release` is handing to the MTA at this moment. The milter lets only that by."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mailfilter.journal import copies, reading
from mailfilter.journal.entry import Entry
from mailfilter.state import State


@contextmanager
def announced(state: State, entry: Entry) -> Iterator[None]:
    """By a lock on its copy, which ends with the process."""
    with copies.require(state, entry).open("rb") as copy:
        fcntl.flock(copy, fcntl.LOCK_EX)
        yield


def in_progress(state: State, entry_id: str) -> Entry | None:
    with suppress(BlockingIOError), copies.path_of(state, entry_id).open("rb") as copy:
        fcntl.flock(copy, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return None
    return reading.find(state, entry_id)
