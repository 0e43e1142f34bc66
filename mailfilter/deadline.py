"""A time limit that is cheap to push back, as a session does at every command."""

import asyncio
import math
from collections.abc import Callable


class Deadline:
    """Keeps one timer, which on waking goes back to sleep if the limit has moved on."""

    def __init__(self, on_expiry: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_expiry: Callable[[], None] | None = on_expiry
        self._due = self._wakes = math.inf
        self._timer: asyncio.TimerHandle | None = None

    def set(self, seconds: float) -> None:
        self._due = self._loop.time() + seconds
        if self._due < self._wakes and self._on_expiry:
            if self._timer:
                self._timer.cancel()
            self._wakes, self._timer = self._due, self._loop.call_later(seconds, self._wake)

    def extend(self, seconds: float, most: float) -> None:
        """Add to the time that is left, up to `most`."""
        self.set(min(self._due - self._loop.time() + seconds, most))

    def lift(self) -> None:
        self._due = math.inf

    def cancel(self) -> None:
        """For good. This also lets go of the owner."""
        self._on_expiry = None
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _wake(self) -> None:
        self._wakes = math.inf
        if (left := self._due - self._loop.time()) > 0.001:
            self.set(left)
        elif self._on_expiry:
            self._on_expiry()
