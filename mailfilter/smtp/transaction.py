"""One message on its way: hold it until there is a decision, then pass it on or discard it.

The MTA gets the final dot only after we have it, and drops a message that ends any other way, so
none is delivered cut short.
"""

import time
from functools import cached_property

from mailfilter.intake.arrival import Arrival, Judgement, Outcome
from mailfilter.intake.spool import Spool
from mailfilter.message.excerpt import Excerpt
from mailfilter.message.stamping import ForgeryFilter
from mailfilter.message.tagging import tagged
from mailfilter.policy import Envelope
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
        self._only_observed = proxy.settings.only_observes
        self._forgeries = ForgeryFilter(keep_forged=self._only_observed)
        self._encoder = Encoder()
        self._excerpt, self._spool = Excerpt(), Spool()
        self._judgement: Judgement | None = None
        self._is_stamped = self._is_rejected = False
        self._reply: Reply | None = None  # once it is set, the rest of the message is discarded
        self._reply_by = "mailfilter"
        self._ended = 0.0

    @cached_property
    def _arrival(self) -> Arrival:
        return Arrival(
            self._envelope._replace(recipients=tuple(self.recipients)), self._only_observed
        )

    @property
    def too_big(self) -> bool:
        return self._size > self._proxy.settings.size_limit

    async def add(self, data: bytes, last: bool) -> None:
        self._size += len(data)
        self._ended = time.perf_counter()
        if self.too_big and self._reply is None:
            self._reply = replies.TOO_BIG
            self._let_go()
            self._relay.let_go()
        if self._reply is None:
            try:
                await self._pass_on(self._forgeries.feed(data, last), last)
            except (UpstreamError, OSError) as error:  # the second is the spool's
                self._reply = self._proxy.upstream_failed(error, self._envelope.client)
                self._relay.let_go()

    async def _pass_on(self, data: bytes, last: bool) -> None:
        if self._judgement is None:
            self._excerpt.add(data)
            # Without room to hold more, the decision rests on what has come, and the rest streams.
            if await self._spool.add(data) and not last:
                return
            if not await self._decide_and_begin(is_whole=last):
                return
            data = self._spool.recent
            self._let_go()
        data = self._encoder.feed(self._stamped(data), last)
        if last:
            self._reply, self._reply_by = await self._relay.end_message(data), "mta"
        else:
            await self._relay.send(data)

    async def _decide_and_begin(self, is_whole: bool) -> bool:
        """Return whether the MTA is to get the message, and has all but its most recent part."""
        start, self._excerpt = self._excerpt.finish(), Excerpt()
        whole = self._spool if is_whole else None
        self._judgement = await self._proxy.intake.judge(start, self._arrival, whole)
        if self._judgement.decision.action == "reject" and not self._only_observed:
            self._reply, self._is_rejected = replies.rejection(self._arrival.id), True
            return False
        if (reply := await self._relay.start_message()).code != 354:
            self._reply, self._reply_by = reply, "mta"
            return False
        for reading in self._spool.older_pieces():
            piece, started = await reading, time.process_time()
            data = self._encoder.feed(self._stamped(piece), last=False)
            spent = time.process_time() - started
            await self._relay.send(data)
            await self._proxy.intake.lane.pause_upload(spent)
        return True

    def _stamped(self, piece: bytes) -> bytes:
        """The first piece gets our headers, and any tag."""
        if self._is_stamped or not self._judgement:
            return piece
        self._is_stamped, note = True, None
        if tag := self._judgement.subject_tag:
            piece, note = tagged(piece, tag)
        return self._judgement.stamp(self._arrival, note) + piece

    def _let_go(self) -> None:
        self._excerpt, self._spool = Excerpt(), Spool()

    def finish(self) -> Reply:
        """Have the message counted and logged, however it ended, and return the client's reply."""
        judgement, self._judgement, reply = self._judgement, None, self._reply
        self._let_go()
        outcome = Outcome(
            size=self._size,
            seconds=time.perf_counter() - self._ended if self._ended else 0.0,
            carried_out=self._is_rejected or bool(reply and reply.ok),
            reply=str(reply or "none: the session ended first"),
            reply_by=self._reply_by if reply else None,
        )
        self._proxy.intake.record(self._arrival, judgement, outcome)
        return reply or replies.TRY_LATER
