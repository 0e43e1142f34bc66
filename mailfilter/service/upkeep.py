"""Keep the journal within its age and size, and name its trouble and that of the accounts."""

import asyncio
import time
from contextlib import closing, suppress

from mailfilter.config import Journal
from mailfilter.counters import JOURNAL_TROUBLES, Counters
from mailfilter.imap.place import troubles
from mailfilter.journal import deleting, health
from mailfilter.log import fault, log
from mailfilter.senders.sightings import LAPSE, Sightings
from mailfilter.service.live import Live
from mailfilter.shared_database import Unusable
from mailfilter.state import State

_ROUND_SECONDS, _ROUND_IN_TROUBLE_SECONDS, _SWEEP_SECONDS = 60, 2, 6 * 3600
_STEP_PAUSE_SECONDS = 0.03  # in which the workers get their turn to write
_REMEMBERED_SECONDS = 600  # for a worker's trouble, if it has had nothing to write since
_FIXES = {
    "slow": "check its disk, and whether another program has locked it",
    "full": "free disk space, or raise journal.size",
    "broken": "the log's journal_trouble line says why",
}


class Upkeep:
    def __init__(self, live: Live, counters: Counters) -> None:
        self._live, self._counters = live, counters
        self._state = State(live.settings.state_dir)
        self._found: str | None = None
        self._next_sweep = 0.0

    async def run(self) -> None:
        while True:
            settings = self._live.settings.journal
            try:
                self._found = (
                    await asyncio.to_thread(health.look_at, self._state, settings)
                ).problem
                with suppress(Unusable):  # the next look finds it, if it lasts
                    await self._tidy(settings)
            except Exception as error:  # mail goes on
                log("supervisor_error", cause=fault(error))
            due = time.monotonic() + (_ROUND_IN_TROUBLE_SECONDS if self._found else _ROUND_SECONDS)
            while time.monotonic() < due and settings == self._live.settings.journal:
                await asyncio.sleep(1)

    async def _tidy(self, settings: Journal) -> None:
        while await asyncio.to_thread(deleting.prune_some, self._state, settings):
            await asyncio.sleep(_STEP_PAUSE_SECONDS)
            if settings != self._live.settings.journal:
                return
        if time.monotonic() > self._next_sweep or not settings.days:
            await asyncio.to_thread(self._sweep, settings)
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS

    def _sweep(self, settings: Journal) -> None:
        deleting.sweep(self._state)
        sightings = Sightings(self._state)
        with closing(sightings.database):
            sightings.drop_older_than(time.time() - (LAPSE if settings.days else 0))

    def update_problems(self) -> None:
        problem = self._found
        for trouble in JOURNAL_TROUBLES:
            if self._counters.highest(f"journal {trouble}") > time.time() - _REMEMBERED_SECONDS:
                problem = problem or (
                    f"the journal is {trouble}, so mail may be flagged instead of rejected; "
                    f"{_FIXES[trouble]}"
                )
        self._live.problems.pop("journal", None)
        if problem and self._live.settings.journal.days:
            self._live.problems["journal"] = problem
        self._live.problems.pop("imap", None)
        if of_accounts := troubles(self._live.settings):
            self._live.problems["imap"] = "; and ".join(of_accounts)
