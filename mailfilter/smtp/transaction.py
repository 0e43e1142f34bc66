"""One message on its way: score its start, then stream it to the MTA or discard it.

No more of a message is held than scoring reads. The MTA gets the final dot only after we have
it, and drops a message that ends any other way, so none is delivered cut short.
"""

import random
import time

from mailfilter.log import log
from mailfilter.message.canonical import READ_LIMIT
from mailfilter.message.stamping import ForgeryFilter, stamp
from mailfilter.policy import Envelope
from mailfilter.screening import Screening
from mailfilter.smtp import replies
from mailfilter.smtp.connection import UpstreamError
from mailfilter.smtp.framing import Encoder
from mailfilter.smtp.identity import Ip
from mailfilter.smtp.relay import Relay
from mailfilter.smtp.replies import Reply
from mailfilter.smtp.site import Site


class Transaction:
    def __init__(self, site: Site, relay: Relay, sender: str, client: Ip, queued: bool) -> None:
        self.recipients: list[str] = []
        self._id = f"{random.getrandbits(48):012x}"
        self._site = site
        self._relay = relay
        self._sender = sender
        self._client = client
        self._queued = queued
        self._size = 0
        self._forgeries = ForgeryFilter()
        self._encoder = Encoder()
        self._start = bytearray()
        self._screening: Screening | None = None
        self._reply: Reply | None = None  # once it is set, the rest of the message is discarded
        self._from_upstream = False
        self._ended = 0.0

    @property
    def too_big(self) -> bool:
        return self._size > self._site.size_limit

    async def add(self, data: bytes, last: bool) -> None:
        self._size += len(data)
        self._ended = time.perf_counter()
        if self.too_big and self._reply is None:
            self._reply = replies.TOO_BIG
            self._start.clear()
            self._relay.close()
        if self._reply is None:
            try:
                await self._pass_on(self._forgeries.feed(data, last), last)
            except UpstreamError as error:
                self._reply = self._site.upstream_failed(error, self._client)
                self._relay.close()

    async def _pass_on(self, data: bytes, last: bool) -> None:
        if self._screening is None:
            self._start += data
            if not last and len(self._start) < READ_LIMIT:
                return
            data, self._start = bytes(self._start), bytearray()
            envelope = Envelope(self._sender, tuple(self.recipients), self._client, self._queued)
            self._screening = result = await self._site.screen(data, envelope)
            if result.action == "reject":
                self._reply = replies.rejection(self._id)
                return
            if (reply := await self._relay.start_message()).code != 354:
                self._reply, self._from_upstream = reply, True
                return
            data = stamp(result.probability, result.verdict, result.model) + data
        data = self._encoder.feed(data, last)
        if last:
            self._reply, self._from_upstream = await self._relay.end_message(data), True
        else:
            await self._relay.send(data)

    def finish(self) -> Reply:
        """Count and log the message, however it ended, and return the client's reply."""
        seconds = time.perf_counter() - self._ended if self._ended else 0.0
        result, reply, counters = self._screening, self._reply, self._site.counters
        if result and reply and (reply.ok or result.action == "reject"):
            counters.add(result.action)
            counters.observe("probability", result.probability)
            counters.observe("latency", seconds)
        if result and result.failed:
            counters.add("scoring")
        log(
            "message",
            id=self._id,
            client=self._client,
            sender=self._sender,
            recipients=len(self.recipients),
            size=self._size,
            probability=result and f"{result.probability:.4f}",
            action=result.action if result else "none",
            reason=result and result.reason,
            model=result and result.model,
            time_ms=f"{1000 * seconds:.1f}",
            reply=reply or "none: the session ended first",
            reply_by=reply and ("mta" if self._from_upstream else "mailfilter"),
        )
        return reply or replies.TRY_LATER
