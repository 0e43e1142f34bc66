"""Hold a message that comes in pieces, for a front end that need not pass it on itself."""

import math

from mailfilter.intake import Intake
from mailfilter.intake.arrival import Arrival, Judgement
from mailfilter.intake.spool import Spool
from mailfilter.message.excerpt import Excerpt
from mailfilter.message.stamping import ForgeryFilter


class Holding:
    def __init__(self, only_observed: bool, limit: float = math.inf) -> None:
        self.size = 0
        self.excerpt = b""  # once the last piece has come
        self._limit = limit
        self._forgeries = ForgeryFilter(keep_forged=only_observed)
        self._taking = Excerpt()
        self._spool: Spool | None = Spool()

    @property
    def is_too_big(self) -> bool:
        return self.size > self._limit

    async def add(self, data: bytes, last: bool) -> None:
        """Line ends are CRLF."""
        self.size += len(data)
        if self.is_too_big:
            self._spool = None
            return
        data = self._forgeries.feed(data, last)
        self._taking.add(data)
        if self._spool and not await self._spool.add(data):
            self._spool = None
        if last:
            self.excerpt = self._taking.finish()

    async def judge(self, intake: Intake, arrival: Arrival) -> Judgement:
        return await intake.judge(self.excerpt, arrival, self._spool)
