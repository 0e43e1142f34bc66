"""When the daemon rebuilds the model. Corrections are live already, so that can wait for them."""

import asyncio
import math
import time
from collections.abc import Callable

from mailfilter.config import Settings
from mailfilter.drop.process import RETRY_SECONDS, Job, Order
from mailfilter.log import log
from mailfilter.model.version import Version

# Rebuilding for corrections may take this share of the time, and save up so many seconds of it.
# More keeps the weights nearer to the examples; a day of scattered moves then costs more CPU.
_SHARE, _MOST_SAVED_SECONDS = 0.002, 90
_LEAST_QUIET_SECONDS = 3
_LONGEST_WAIT_SECONDS = 3600  # for quiet
_BRIEF_SECONDS = 4  # a rebuild this short is done with the teaching
_SECONDS_TO_START, _SECONDS_AN_EXAMPLE = 1.5, 0.0004
_MOST_DEATHS = 3  # in a row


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
                await asyncio.sleep(0.25)
                if self._is_due():
                    await self._rebuild(job)
        finally:
            await job.end()

    async def _rebuild(self, job: Job) -> None:
        self.spend()
        self._behind_since, self.is_running = None, True
        try:
            outcome = await job.carry_out(Order(self._settings(), [], "rebuild"))
        finally:
            self.is_running = False
        self._version()
        if not outcome.problem:
            self._problems.pop("rebuild", None)
            self.try_again()
            return
        log("training_failed", cause=outcome.problem)
        pause: float = RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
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
