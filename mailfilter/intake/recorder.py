"""A worker's thread that writes the journal and the sightings, so that mail never waits for them.

Only a rejection waits, for its copy. What cannot be written is tried again; past a limit it is
dropped, and counted.
"""

import asyncio
import atexit
import contextlib
import errno
import threading
import time
from collections import deque
from concurrent.futures import Future
from typing import TypeVar

from mailfilter.config import Settings
from mailfilter.counters import Counters
from mailfilter.journal.writing import Record, Writer
from mailfilter.log import fault, log
from mailfilter.senders.sightings import Sightings
from mailfilter.shared_database import Unusable
from mailfilter.state import State

Item = TypeVar("Item")

COPY_SECONDS = 2  # how long a rejection waits
_PAUSE_SECONDS = 0.1  # between writes, so that a busy worker writes many entries at once
_RETRY_SECONDS, _EXIT_SECONDS = 1, 3
_AT_ONCE = 500
_WAITING_LIMIT, _WAITING_BYTES = 10_000, 32 * 2**20  # entries, and the size of their copies
_STALLED_SECONDS = 5


class Recorder:
    def __init__(self, settings: Settings, counters: Counters) -> None:
        self.settings = settings
        self._counters = counters
        self._journal = Writer(State(settings.state_dir))
        self._sightings = Sightings(State(settings.state_dir))
        self._urgent: deque[tuple[Record, Future[bool]]] = deque()
        self._records: deque[Record] = deque()
        self._facts: deque[tuple[int, float]] = deque()
        self._rules: deque[tuple[int, float]] = deque()
        self._bytes_given = self._bytes_done = 0  # counted by the callers, and by the thread
        self._busy_since: float | None = None
        self._news, self._hurry = threading.Event(), threading.Event()
        self._ending = False
        self._thread = threading.Thread(target=self._run, name="journal", daemon=True)
        self._thread.start()
        atexit.register(self.finish)

    async def keep(self, record: Record) -> bool:
        """Return whether the entry and its copy are on disk in time."""
        stored: Future[bool] = Future()
        self._urgent.append((record, stored))
        self._hurry.set()
        self._news.set()
        try:
            async with asyncio.timeout(COPY_SECONDS):
                return await asyncio.wrap_future(stored)
        except TimeoutError:
            self.report("slow", f"a copy was not stored within {COPY_SECONDS} s")
            return False

    def add(self, record: Record) -> None:
        if self._busy_since and time.monotonic() > self._busy_since + _STALLED_SECONDS:
            self._counters.set("journal slow", time.time())
        if len(self._records) >= _WAITING_LIMIT:
            self._counters.add("journal")
            return
        if record.copy and self._bytes_given - self._bytes_done > _WAITING_BYTES:
            self._counters.add("journal")
            record = Record(record.entry)
        self._bytes_given += record.copy.size if record.copy else 0
        self._records.append(record)
        self._news.set()

    def note(self, facts: set[int], rule: int | None, when: float) -> None:
        """By their keys."""
        if len(self._facts) + len(self._rules) < _WAITING_LIMIT:
            self._facts.extend([(fact, when) for fact in facts])
            if rule is not None:
                self._rules.append((rule, when))
            self._news.set()

    def report(self, trouble: str, cause: str) -> None:
        """`trouble` is slow, full or broken. It is logged once, until it has passed."""
        if not self._counters.own(f"journal {trouble}"):
            log("journal_trouble", what=trouble, cause=cause)
        self._counters.set(f"journal {trouble}", time.time())
        self._counters.add("journal")

    def _run(self) -> None:
        while True:
            self._news.wait()
            is_last = self._ending
            self._news.clear()
            self._hurry.clear()
            self._busy_since = time.monotonic()
            self._write_urgent()
            is_written = self._write_records()
            self._write_sightings()
            self._busy_since = None
            if self._records:
                self._news.set()
            if is_last and not (self._records and is_written):
                return
            if not is_written or len(self._records) < _AT_ONCE:
                self._hurry.wait(_PAUSE_SECONDS if is_written else _RETRY_SECONDS)

    def _write_urgent(self) -> None:
        waiting = [each for each in _taken(self._urgent) if each[1].set_running_or_notify_cancel()]
        kept = self._write([record for record, _ in waiting]) or set()
        for record, stored in waiting:
            stored.set_result(record.entry.id in kept)
        if self._urgent:
            self._hurry.set()
            self._news.set()

    def _write_records(self) -> bool:
        records = _taken(self._records)
        if self._write(records) is None:
            self._records.extendleft(reversed(records))
            return False
        self._bytes_done += sum(record.copy.size for record in records if record.copy)
        return True

    def _write(self, records: list[Record]) -> set[str] | None:
        """Return the ids whose copies were kept, or None if it is worth trying again."""
        if not records:
            return set()
        started = time.monotonic()
        try:
            kept = self._journal.write(records, self.settings.journal.size)
        except (Unusable, OSError) as error:
            self.report(*_trouble(error))
            return None
        except Exception as error:  # a fault of ours must not stop the entries that follow
            self.report("broken", fault(error))
            return set()
        self._counters.set("journal broken", 0)
        if time.monotonic() < started + COPY_SECONDS / 2:
            self._counters.set("journal slow", 0)
        if any(record.copy and record.entry.id not in kept for record in records):
            self.report("full", "there is no room for a copy")
        elif kept:
            self._counters.set("journal full", 0)
        return kept

    def _write_sightings(self) -> None:
        facts, rules = _taken(self._facts, _WAITING_LIMIT), _taken(self._rules, _WAITING_LIMIT)
        if facts or rules:
            # They are only counts. `journal.health` finds lasting trouble with their file.
            try:
                with contextlib.suppress(Unusable, OSError):
                    self._sightings.add(facts, rules)
            except Exception as error:  # a fault of ours must not end this thread
                self.report("broken", fault(error))

    def finish(self) -> None:
        """Write what is left, and end."""
        self._ending = True
        self._hurry.set()
        self._news.set()
        self._thread.join(_EXIT_SECONDS)


def _taken(queue: deque[Item], most: int = _AT_ONCE) -> list[Item]:
    return [queue.popleft() for _ in range(min(len(queue), most))]


def _trouble(error: Unusable | OSError) -> tuple[str, str]:
    if isinstance(error, Unusable):
        return error.cause, str(error)
    return "full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "broken", str(error)
