"""Opens sessions with the MTA, and is the one place that keeps us from being an open relay.

The MTA trusts our address. So a session for an untrusted client is only ever handed out after
the MTA has been told who that client is. Sessions for trusted peers are shared and reused.
"""

import asyncio
import time

from mailfilter.config import Settings
from mailfilter.errors import cause_of
from mailfilter.smtp import identity
from mailfilter.smtp.connection import Connection, UpstreamError
from mailfilter.smtp.identity import Client
from mailfilter.smtp.replies import Reply

# When Postfix forwards this name to us, the mail has come from ourselves.
OWN_HELO = "mailfilter.localhost"
GREETING_SECONDS = 20
_KEEP_SECONDS = 2
_KEEP_COUNT = 20
_EXTENSIONS_SECONDS = 5


class Upstream:
    def __init__(self, settings: Settings, banner_mark: str) -> None:
        self._settings = settings
        self._banner_mark = banner_mark.encode()
        self._idle: dict[Connection, asyncio.TimerHandle] = {}
        # Until we know better, claim everything: a sender bounces mail that needs what we lack.
        self.extensions: dict[str, list[str]] = {"8BITMIME": [], "SMTPUTF8": [], "DSN": []}
        self._extensions_expire = 0.0

    @property
    def extensions_are_stale(self) -> bool:
        return time.monotonic() > self._extensions_expire

    def reuse(self) -> Connection | None:
        """An idle session that carries our own identity: for trusted peers only."""
        while self._idle:
            connection, timer = self._idle.popitem()
            timer.cancel()
            if not connection.closed:
                return connection
        return None

    def keep(self, connection: Connection) -> None:
        if connection.closed or connection.uses_left <= 0 or len(self._idle) >= _KEEP_COUNT:
            connection.quit()
        else:
            loop = asyncio.get_running_loop()
            self._idle[connection] = loop.call_later(_KEEP_SECONDS, self._expire, connection)

    def _expire(self, connection: Connection) -> None:
        del self._idle[connection]
        connection.quit()

    async def open(self, client: Client) -> Connection:
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                loop = asyncio.get_running_loop()
                _, connection = await loop.create_connection(Connection, *self._settings.upstream)
        except OSError as error:
            raise UpstreamError(f"cannot connect: {cause_of(error)}") from None
        try:
            await self._introduce(connection, client)
        except BaseException:
            connection.abort()
            raise
        if connection.helo:
            self.extensions = connection.extensions
            self._extensions_expire = time.monotonic() + _EXTENSIONS_SECONDS
        return connection

    async def _introduce(self, connection: Connection, client: Client) -> None:
        if self._settings.proxy_protocol:
            ends = [client.source, client.destination]
            if client.trusted:
                info = connection.transport.get_extra_info
                ends = [identity.endpoint(info(name)) for name in ("sockname", "peername")]
            await connection.send(identity.proxy_header(*ends), GREETING_SECONDS)
        greeting = _expect(220, "the connection", await connection.reply(GREETING_SECONDS))
        if self._banner_mark in greeting.text:
            raise UpstreamError("upstream leads back to this filter; point it at the MTA")
        if b"Exim" in greeting.text:
            connection.uses_left = 10  # past that, Exim leaves mail for its next queue run
        if not client.trusted and not self._settings.proxy_protocol:
            await _hello(connection, OWN_HELO)
            await _xclient(connection, client)
        if client.trusted or client.helo:  # whether a client may skip HELO is for the MTA to say
            await _hello(connection, OWN_HELO if client.trusted else client.helo)


async def _hello(connection: Connection, name: str) -> None:
    line = b"EHLO " + name.encode(errors="surrogateescape")
    reply = _expect(250, "EHLO", await connection.ask(line, GREETING_SECONDS))
    first, *lines = (line[4:].decode("latin-1").upper().split() for line in reply.text.splitlines())
    connection.extensions = {words[0]: words[1:] for words in lines if words}
    connection.helo, connection.name = name, "".join(first[:1]).lower()


async def _xclient(connection: Connection, client: Client) -> None:
    offered = connection.extensions.get("XCLIENT", [])
    if "ADDR" not in offered:
        raise UpstreamError(
            "the client is outside trusted_peers and the MTA cannot be told who it is; "
            "set proxy_protocol on both sides, or allow XCLIENT"
        )
    attributes = await identity.xclient_attributes(client)
    for line in identity.attribute_commands("XCLIENT", attributes, offered):
        _expect(220, "XCLIENT", await connection.ask(line, GREETING_SECONDS))


def _expect(code: int, what: str, reply: Reply) -> Reply:
    if reply.code != code:
        raise UpstreamError(f"it answered {what} with: {reply}")
    return reply
