"""The slow lane: work on large messages takes turns, so a crowd of them cannot hold up small mail.

Such work blocks the event loop for a bounded time. After a slow turn the lane stays shut for a
while, which leaves the loop to everything else.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

# CPU seconds from which a turn is slow. Ordinary mail stays below them, and so is never delayed.
_SLOW_SCORING, _SLOW_PIECE = 0.01, 0.0025
_LONGEST_PAUSE_IN_UPLOAD = 0.01  # an upload has hundreds of pieces, and must still end


class Lane:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def run(self, work: Callable[[], Result]) -> Result:
        async with self._turn:
            started = time.process_time()
            result = work()
            if (spent := time.process_time() - started) > _SLOW_SCORING:
                await asyncio.sleep(spent)
            return result

    async def pause_upload(self, spent: float) -> None:
        """Between the pieces of a long upload, given the CPU time of the last."""
        async with self._turn:
            await asyncio.sleep(min(spent, _LONGEST_PAUSE_IN_UPLOAD) if spent > _SLOW_PIECE else 0)
