"""What the sessions of one worker share. A reload swaps its parts under them."""

import asyncio
import socket
import ssl
import time

from mailfilter.config import Settings
from mailfilter.counters import Counters
from mailfilter.log import log
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Envelope
from mailfilter.screening import Screening, screen
from mailfilter.smtp import replies
from mailfilter.smtp.connection import UpstreamError
from mailfilter.smtp.identity import Ip
from mailfilter.smtp.replies import Reply
from mailfilter.smtp.upstream import Upstream

_NO_LIMIT = 2**40
_SMALL = 16 * 1024
_SLOW_SECONDS = 0.01


class Site:
    settings: Settings
    scorer: Scorer
    tls: ssl.SSLContext | None
    upstream: Upstream
    hostname: str

    def __init__(self, counters: Counters, banner_mark: str) -> None:
        self.counters = counters
        self.banner_mark = banner_mark
        self.stopping = False
        self._large_lane = asyncio.Lock()

    def configure(self, settings: Settings, scorer: Scorer, tls: ssl.SSLContext | None) -> None:
        if settings != getattr(self, "settings", None):
            self.upstream = Upstream(settings, self.banner_mark)
            self.hostname = settings.hostname or socket.gethostname()
        self.settings, self.scorer, self.tls = settings, scorer, tls

    @property
    def size_limit(self) -> int:
        """After the queue a refusal would be a bounce, and the MTA has applied its own limit."""
        return _NO_LIMIT if self.settings.after_queue else self.settings.limits.message_size

    async def screen(self, raw: bytes, envelope: Envelope) -> Screening:
        """Scoring blocks the loop for a bounded time. Large messages queue for it one by one,
        and a slow one is followed by a pause, so a crowd of them cannot hold up small mail.
        """
        if len(raw) <= _SMALL:
            return screen(raw, envelope, self.scorer, self.settings)
        async with self._large_lane:
            started = time.process_time()
            result = screen(raw, envelope, self.scorer, self.settings)
            if (spent := time.process_time() - started) > _SLOW_SECONDS:
                await asyncio.sleep(spent)
            return result

    async def take_turn(self, spent: float) -> None:
        """Between the pieces of a long upload, given the CPU time of the last. However many
        uploads there are, one piece runs at a time, and a slow one is followed by a pause.
        """
        async with self._large_lane:
            await asyncio.sleep(min(spent, _SLOW_SECONDS) if spent > _SLOW_SECONDS / 4 else 0)

    def upstream_failed(self, error: UpstreamError, client: Ip) -> Reply:
        self.counters.add("upstream")
        log("upstream_error", upstream=self.settings.upstream, client=client, cause=error)
        return replies.TRY_LATER
