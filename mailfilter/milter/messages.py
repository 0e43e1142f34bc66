"""One message at the milter: incoming mail is judged, and outgoing mail only looked at."""

import re
import time

from mailfilter.intake import Intake
from mailfilter.intake.arrival import Arrival, Judgement, Outcome
from mailfilter.intake.holding import Holding
from mailfilter.journal.entry import ID
from mailfilter.message.header import HEADER_LIMIT
from mailfilter.milter import packets
from mailfilter.milter.header import Header
from mailfilter.policy import Envelope
from mailfilter.smtp import replies
from mailfilter.upstream.reply import Reply

_RELEASED = re.compile(rb"; id=(%b); reason=released" % ID.pattern.encode())
_GATHERED = 64 * 1024  # bytes that are passed on at once; a header is cleaned best as a whole


class Incoming:
    def __init__(self, intake: Intake, envelope: Envelope, header: Header) -> None:
        self._intake, self._envelope, self._header = intake, envelope, header
        self._settings = intake.settings
        self._recipients: list[str] = []
        self._arrived = bytearray()  # and not yet held
        self._holding = Holding(self._settings.only_observes, self._settings.size_limit)

    def add_recipient(self, address: str) -> bytes:
        if len(self._recipients) >= self._settings.limits.recipients:
            is_limited = not self._settings.only_observes
            return (
                packets.reply(replies.TOO_MANY_RECIPIENTS.text) if is_limited else packets.CONTINUE
            )
        self._recipients.append(address)
        return packets.CONTINUE

    def add_field(self, name: bytes, value: bytes) -> None:
        self._arrived += self._header.add(name, value)

    def add_body(self, data: bytes) -> None:
        self._arrived += data

    async def catch_up(self, last: bool = False) -> None:
        if len(self._arrived) > _GATHERED or last:
            data, self._arrived = bytes(self._arrived), bytearray()
            await self._holding.add(data, last)

    async def end(self) -> bytes:
        """Return our edits, and our last word."""
        started = time.perf_counter()
        await self.catch_up(last=True)
        envelope = self._envelope._replace(recipients=tuple(self._recipients))
        arrival = Arrival(envelope, self._settings.only_observes, is_past_dmarc=True)
        if await self._is_released(envelope):
            return packets.CONTINUE
        judgement, refusal = None, self._refusal_unread()
        if not refusal:
            judgement = await self._holding.judge(self._intake, arrival)
            if judgement.decision.action == "reject" and not arrival.only_observed:
                refusal = replies.rejection(arrival.id)
        self._record(arrival, judgement, refusal, time.perf_counter() - started)
        if judgement and not refusal:
            return self._header.edits(arrival, judgement) + packets.CONTINUE
        return packets.reply((refusal or replies.TRY_LATER).text)

    def _refusal_unread(self) -> Reply | None:
        if self._holding.is_too_big:
            return replies.TOO_BIG
        is_passable = self._header.can_be_cleaned or self._settings.only_observes
        return None if is_passable else replies.TRY_LATER

    async def _is_released(self, envelope: Envelope) -> bool:
        """Where `upstream` is an smtpd that has this milter, a release comes by here."""
        claim = _RELEASED.search(self._header.own_verdict)
        return claim is not None and await self._intake.is_being_released(
            claim[1].decode(), self._holding.excerpt, envelope
        )

    def _record(
        self, arrival: Arrival, judgement: Judgement | None, refusal: Reply | None, seconds: float
    ) -> None:
        reply = str(refusal or "continue")
        outcome = Outcome(self._holding.size, seconds, judgement is not None, reply, "milter")
        self._intake.record(arrival, judgement, outcome)


class Outgoing:
    """Nothing holds it up or changes it."""

    def __init__(self, intake: Intake, sender: str) -> None:
        self._intake, self._sender = intake, sender
        self._recipients: list[str] = []
        self._fields = bytearray()

    def add_recipient(self, address: str) -> bytes:
        if len(self._recipients) < self._intake.settings.limits.recipients:
            self._recipients.append(address)
        return packets.CONTINUE

    def add_field(self, name: bytes, value: bytes) -> None:
        if len(self._fields) < HEADER_LIMIT:
            self._fields += b"%b: %b\n" % (name, value)

    def add_body(self, data: bytes) -> None:
        pass

    async def catch_up(self) -> None:
        pass

    async def end(self) -> bytes:
        if self._sender:
            self._intake.note_outgoing(bytes(self._fields), self._recipients)
        return packets.CONTINUE
