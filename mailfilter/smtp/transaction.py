"""One message on its way: get a decision on its start, then stream it to the MTA or discard it.

No more of a message is held than scoring reads. The MTA gets the final dot only after we have
it, and drops a message that ends any other way, so none is delivered cut short.
"""

import time
from dataclasses import replace
from functools import cached_property

from mailfilter.intake import Arrival, Outcome
from mailfilter.message.canonical import READ_LIMIT
from mailfilter.message.stamping import ForgeryFilter, stamp
from mailfilter.policy import Decision, Envelope
from mailfilter.smtp import replies
from mailfilter.smtp.framing import Encoder
from mailfilter.smtp.proxy import Proxy
from mailfilter.upstream.connection import UpstreamError
from mailfilter.upstream.relay import Relay
from mailfilter.upstream.reply import Reply


class Transaction:
    def __init__(self, proxy: Proxy, relay: Relay, envelope: Envelope) -> None:
        self.recipients: list[str] = []
        self._proxy = proxy
        self._relay = relay
        self._envelope = envelope
        self._size = 0
        self._forgeries = ForgeryFilter()
        self._encoder = Encoder()
        self._start = bytearray()
        self._decision: Decision | None = None
        self._reply: Reply | None = None  # once it is set, the rest of the message is discarded
        self._reply_by = "mailfilter"
        self._ended = 0.0

    @cached_property
    def _arrival(self) -> Arrival:
        return Arrival(replace(self._envelope, recipients=tuple(self.recipients)))

    @property
    def too_big(self) -> bool:
        return self._size > self._proxy.size_limit

    async def add(self, data: bytes, last: bool) -> None:
        self._size += len(data)
        self._ended = time.perf_counter()
        if self.too_big and self._reply is None:
            self._reply = replies.TOO_BIG
            self._start.clear()
            self._relay.let_go()
        if self._reply is None:
            try:
                await self._pass_on(self._forgeries.feed(data, last), last)
            except UpstreamError as error:
                self._reply = self._proxy.upstream_failed(error, self._envelope.client)
                self._relay.let_go()

    async def _pass_on(self, data: bytes, last: bool) -> None:
        if self._decision is None:
            self._start += data
            if not last and len(self._start) < READ_LIMIT:
                return
            data, self._start = bytes(self._start), bytearray()
            self._decision = decision = await self._proxy.intake.decide(data, self._arrival)
            if decision.action == "reject":
                self._reply = replies.rejection(self._arrival.id)
                return
            if (reply := await self._relay.start_message()).code != 354:
                self._reply, self._reply_by = reply, "mta"
                return
            data = stamp(decision.probability, decision.verdict, decision.model) + data
        data = self._encoder.feed(data, last)
        if last:
            self._reply, self._reply_by = await self._relay.end_message(data), "mta"
        else:
            await self._relay.send(data)

    def finish(self) -> Reply:
        """Have the message counted and logged, however it ended, and return the client's reply."""
        decision, reply = self._decision, self._reply
        self._start.clear()
        outcome = Outcome(
            size=self._size,
            seconds=time.perf_counter() - self._ended if self._ended else 0.0,
            carried_out=bool(decision and reply and (reply.ok or decision.action == "reject")),
            reply=str(reply or "none: the session ended first"),
            reply_by=self._reply_by if reply else None,
        )
        self._proxy.intake.record(self._arrival, decision, outcome)
        return reply or replies.TRY_LATER
