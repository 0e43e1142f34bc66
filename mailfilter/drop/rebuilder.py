"""When the daemon rebuilds the model. Corrections are live already, so that can wait for them."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable

from mailfilter.config import Settings
from mailfilter.drop.process import Job, Order, Outcome, pause_after
from mailfilter.log import log
from mailfilter.model.version import Version
from mailfilter.state import Busy, State

# Rebuilding for corrections may take this share of the time, and save up so many seconds of it.
# More keeps the weights nearer to the examples; a day of scattered moves then costs more CPU.
_SHARE, _MOST_SAVED_SECONDS = 0.002, 90
_LEAST_QUIET_SECONDS = 3
_LONGEST_WAIT_SECONDS = 3600  # for quiet
_BRIEF_SECONDS = 4  # a rebuild this short is done with the teaching
_SECONDS_TO_START, _SECONDS_AN_EXAMPLE = 1.5, 0.0004
_MOST_DEATHS = 3  # in a row
_TICK_SECONDS = 0.25


class Rebuilder:
    def __init__(
        self,
        settings: Callable[[], Settings],
        version: Callable[[], Version],
        problems: dict[str, str],
    ) -> None:
        """`version` takes up what has been published, and returns it."""
        self._settings, self._version, self._problems = settings, version, problems
        self._saved, self._saved_at = float(_MOST_SAVED_SECONDS), time.monotonic()
        self._behind_since: float | None = None
        self._last_teaching = self._not_before = 0.0
        self._failures = self._deaths = 0
        self.errors = 0
        self.is_running = False

    def take_note(self, is_behind: bool) -> None:
        """Whenever examples or models have changed."""
        self._last_teaching = time.monotonic()
        self._behind_since = (self._behind_since or time.monotonic()) if is_behind else None
        if not is_behind:
            self._problems.pop("rebuild", None)
            self.try_again()

    def try_again(self) -> None:
        self._failures, self._deaths, self._not_before = 0, 0, 0.0

    def earliest(self) -> float | None:
        """The time before which it will not start; None if it has given up."""
        wait = max(self._not_before - time.monotonic(), -self._savings() / _SHARE, 0)
        return None if wait == math.inf else time.time() + wait

    def allows_brief_rebuild(self) -> bool:
        return self._cost() < _BRIEF_SECONDS and self._savings() > 0 and not self._failures

    def spend(self) -> None:
        self._saved = self._savings() - self._cost()
        self._saved_at = time.monotonic()

    def _cost(self) -> float:
        return _SECONDS_TO_START + _SECONDS_AN_EXAMPLE * sum(self._version().examples.values())

    def _savings(self) -> float:
        earned = _SHARE * (time.monotonic() - self._saved_at)
        return min(self._saved + earned, _MOST_SAVED_SECONDS)

    def _is_due(self) -> bool:
        now = time.monotonic()
        if self._behind_since is None or now < self._not_before:
            return False
        if not self._version().base:  # as after a crash, an upgrade or a restore
            return True
        is_quiet = now > self._last_teaching + max(_LEAST_QUIET_SECONDS, self._cost())
        is_overdue = now > self._behind_since + _LONGEST_WAIT_SECONDS
        return (is_quiet or is_overdue) and self._savings() > 0

    async def run(self) -> None:
        job = Job()
        try:
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                if self._is_due():
                    await self._rebuild(job)
        finally:
            await job.end()

    async def _rebuild(self, job: Job) -> None:
        self.spend()
        self._behind_since, self.is_running = None, True
        try:
            outcome = await self._build_unless_overtaken(job)
        finally:
            self.is_running = False
        self._version()
        if outcome is None:  # we try again if the command fails
            self._saved += self._cost()
            self._behind_since, self._not_before = time.monotonic(), time.monotonic() + self._cost()
            return
        if not outcome.problem:
            self._problems.pop("rebuild", None)
            self.try_again()
            return
        log("training_failed", cause=outcome.problem)
        pause = pause_after(self._failures)
        self.errors, self._failures = self.errors + 1, self._failures + 1
        self._deaths = self._deaths + 1 if outcome.has_died else 0
        self._problems["rebuild"] = f"training failed and will be tried again: {outcome.problem}"
        if self._deaths >= _MOST_DEATHS:
            pause = math.inf
            self._problems["rebuild"] = (
                f"training was killed {self._deaths} times, probably for want of memory, so only "
                "corrections reach the model; free memory or add swap, and reload the service"
            )
        self._behind_since, self._not_before = time.monotonic(), time.monotonic() + pause

    async def _build_unless_overtaken(self, job: Job) -> Outcome | None:
        """A command that waits to rebuild would discard our result, and holds up all teaching."""
        settings = self._settings()
        building = asyncio.create_task(job.carry_out(Order(settings, [], "rebuild")))
        try:
            while not (await asyncio.wait([building], timeout=_TICK_SECONDS))[0]:
                with contextlib.suppress(OSError), State(settings.state_dir).lock("overtaking"):
                    pass
            return building.result()
        except Busy:
            await job.end()
            return None
        finally:
            building.cancel()
