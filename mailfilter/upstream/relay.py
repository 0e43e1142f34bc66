"""A client's side of the MTA: its envelope, passed on live.

If the session with the MTA ends before that has any of the message, as on a slow upload, the
envelope is said again in a new one. A message itself is never sent twice.
"""

import contextlib
from typing import NamedTuple

from mailfilter.deadline import Deadline
from mailfilter.upstream.client import Client
from mailfilter.upstream.connection import Closed, Connection, UpstreamError
from mailfilter.upstream.gate import Refused, Upstream
from mailfilter.upstream.reply import Reply

COMMAND_SECONDS = 90  # a Postfix in front of us waits 100
MESSAGE_SECONDS = 600  # RFC 5321 section 4.5.3.2.6: giving up sooner makes duplicates
# How long a silent, untrusted client may hold one of the MTA's processes. Within a transaction
# it gets longer, because letting go makes the MTA check the envelope twice.
_HOLD_SECONDS, _HOLD_IN_TRANSACTION_SECONDS = 1, 10
_EXTENSION_OF_PARAMETER = {
    "SIZE": "SIZE",
    "BODY": "8BITMIME",
    "SMTPUTF8": "SMTPUTF8",
    "RET": "DSN",
    "ENVID": "DSN",
    "NOTIFY": "DSN",
    "ORCPT": "DSN",
}


class EnvelopeLine(NamedTuple):
    """A MAIL or RCPT command as the client wrote it."""

    start: str  # up to the end of the address
    parameters: str

    def for_mta(self, connection: Connection) -> bytes:
        """We may have offered an extension that the MTA lacks, which must not cost a 5xx."""
        words = self.parameters.split(" ")
        if connection.extensions:
            words = [word for word in words if _is_offered(word, connection)]
        return (self.start + " ".join(words)).encode(errors="surrogateescape")


def _is_offered(parameter: str, connection: Connection) -> bool:
    extension = _EXTENSION_OF_PARAMETER.get(parameter.partition("=")[0].upper())
    return extension is None or extension in connection.extensions


_DATA = EnvelopeLine("DATA", "")


class Relay:
    def __init__(self, upstream: Upstream, client: Client, patience: float) -> None:
        self.upstream = upstream
        self._client = client
        self._command_seconds = min(COMMAND_SECONDS, patience)
        self._connection: Connection | None = None
        self._forwarded: dict[str, str] = {}
        self._accepted: list[EnvelopeLine] = []  # of the open transaction
        self._in_message = False
        self._holding = Deadline(self.let_go)

    async def mail(self, line: EnvelopeLine, forwarded: dict[str, str]) -> Reply:
        self._forwarded = forwarded
        if self._connection and (
            self._client.trusted or self._connection.helo != self._client.helo
        ):
            self.let_go()
        return await self.envelope(line)

    async def envelope(self, line: EnvelopeLine) -> Reply:
        reply = await self._ask(line)
        if reply.ok:
            self._accepted.append(line)
        self._limit_holding()
        return reply

    async def start_message(self) -> Reply:
        reply = await self._ask(_DATA)
        self._in_message = reply.code == 354
        if not self._in_message and reply.code < 400:
            raise UpstreamError(f"it answered DATA with: {reply}")
        return reply

    async def send(self, data: bytes) -> None:
        assert self._connection
        await self._connection.send(data, self._command_seconds)

    async def end_message(self, data: bytes) -> Reply:
        assert self._connection
        reply = await self._connection.ask(data, MESSAGE_SECONDS, end=b"")
        if 300 <= reply.code < 400:
            raise UpstreamError(f"it answered the message with: {reply}")
        self._in_message = False
        self._accepted = []
        self._connection.messages_left -= 1
        if not reply.ok:
            self._connection.retire()
        return reply

    async def reset(self) -> None:
        """End the transaction, and give a shared session back."""
        self._holding.lift()
        if self._in_message or (self._accepted and not await self._rset()):
            self.let_go()
        self._accepted = []
        if self._connection and self._client.trusted:
            self.upstream.keep(self._connection)
            self._connection = None
        self._limit_holding()

    def let_go(self) -> None:
        """End the session with the MTA, which drops what it has of a message."""
        if self._connection:
            if self._in_message:
                self._connection.abort()
            self._connection.quit()
        self._connection = None
        self._in_message = False

    def close(self) -> None:
        self._holding.cancel()
        self.let_go()

    def _limit_holding(self) -> None:
        if self._connection and not self._client.trusted:
            self._holding.set(_HOLD_IN_TRANSACTION_SECONDS if self._accepted else _HOLD_SECONDS)

    async def _rset(self) -> bool:
        if self._connection and self._connection.resets_left:
            self._connection.resets_left -= 1
            with contextlib.suppress(UpstreamError):
                return (await self._connection.ask(b"RSET", self._command_seconds)).ok
        return False

    async def _ask(self, line: EnvelopeLine) -> Reply:
        self._holding.lift()
        try:
            with contextlib.suppress(Closed):
                reply = await self._say(self._connection or await self._open(fresh=False), line)
                # To a RCPT, 421 is the MTA's answer; elsewhere it may have tired of waiting.
                if reply.code != 421 or line.start.startswith("RCPT"):
                    return reply
            self.let_go()
            return await self._say(await self._open(fresh=True), line)
        except Refused as refusal:
            return refusal.reply
        except UpstreamError:
            self.let_go()
            raise

    async def _open(self, fresh: bool) -> Connection:
        connection = await self.upstream.open(self._client, self._forwarded, fresh)
        with connection.closed_on_failure():  # half an envelope must never get a message
            for earlier in self._accepted:
                if not (reply := await self._say(connection, earlier)).ok:
                    raise UpstreamError(f"it took back what it had accepted: {reply}")
        self._connection = connection
        return connection

    async def _say(self, connection: Connection, line: EnvelopeLine) -> Reply:
        reply = await connection.ask(line.for_mta(connection), self._command_seconds)
        if reply.code >= 400:
            connection.retire()  # the MTA counts errors; the next sender must not inherit them
        return reply
