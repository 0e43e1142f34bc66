"""A client's side of the MTA: its envelope, passed on live and verbatim.

If the MTA hangs up before it has any of the message, as it does on a slow upload, the envelope
is said again on a new connection. A message itself is never sent twice.
"""

from mailfilter.smtp import identity
from mailfilter.smtp.connection import Closed, Connection, UpstreamError
from mailfilter.smtp.identity import Client
from mailfilter.smtp.replies import Reply
from mailfilter.smtp.upstream import Upstream

COMMAND_SECONDS = 90  # a Postfix in front of us waits 100
MESSAGE_SECONDS = 600  # RFC 5321 section 4.5.3.2.6: giving up sooner makes duplicates


class Relay:
    def __init__(self, upstream: Upstream, client: Client, patience: float) -> None:
        self.upstream = upstream
        self.client = client
        self._command_seconds = min(COMMAND_SECONDS, patience)
        self._connection: Connection | None = None
        self._forwarded: dict[str, str] = {}
        self._accepted: list[bytes] = []  # the MAIL and RCPT lines of the open transaction
        self._in_message = False

    async def learn_extensions(self) -> None:
        if self._connection is None:
            self._connection = await self.upstream.open(self.client)
            await self.reset()

    async def mail(self, line: bytes, forwarded: dict[str, str]) -> Reply:
        self._forwarded = forwarded
        if self.client.trusted:
            self._connection = self._connection or self.upstream.reuse()
        elif self._connection and self._connection.helo != self.client.helo:
            self.close()
        return await self.envelope(line)

    async def envelope(self, line: bytes) -> Reply:
        reply = await self._ask(line)
        if reply.ok:
            self._accepted.append(line)
        return reply

    async def start_message(self) -> Reply:
        reply = await self._ask(b"DATA")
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
        self._connection.uses_left = self._connection.uses_left - 1 if reply.ok else 0
        return reply

    async def reset(self) -> None:
        """End the transaction, and give a shared connection back."""
        if self._in_message:
            self.close()
        if self._connection and self._accepted:
            try:
                if not (await self._connection.ask(b"RSET", self._command_seconds)).ok:
                    self.close()
            except UpstreamError:
                self.close()
        self._accepted = []
        if self._connection and self.client.trusted:
            self.upstream.keep(self._connection)
            self._connection = None

    def close(self) -> None:
        if self._connection:
            if self._in_message:
                self._connection.abort()
            self._connection.quit()
        self._connection = None
        self._in_message = False

    async def _ask(self, line: bytes) -> Reply:
        if self._connection:
            try:
                reply = await self._say(self._connection, line)
                # To a RCPT, 421 is the MTA's answer; elsewhere it may have tired of waiting.
                if reply.code != 421 or line.startswith(b"RCPT"):
                    return reply
            except Closed:
                pass
            self.close()
        self._connection = await self.upstream.open(self.client)
        try:
            for earlier in self._accepted:
                if not (reply := await self._say(self._connection, earlier)).ok:
                    raise UpstreamError(f"it took back what it had accepted: {reply}")
        except BaseException:
            self.close()  # half an envelope must never get a message
            raise
        return await self._say(self._connection, line)

    async def _say(self, connection: Connection, line: bytes) -> Reply:
        if self._forwarded and line.startswith(b"MAIL"):
            offered = connection.extensions.get("XFORWARD", [])
            for command in identity.attribute_commands("XFORWARD", self._forwarded, offered):
                if not (await connection.ask(command, self._command_seconds)).ok:
                    connection.uses_left = 0  # it only feeds the MTA's log, so the mail goes on
        reply = await connection.ask(line, self._command_seconds)
        if reply.code >= 400:
            connection.uses_left = 0  # the MTA counts errors; the next sender must not inherit them
        return reply
