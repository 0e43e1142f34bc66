"""Opens sessions with the MTA, and is the one place that keeps us from being an open relay.

The MTA trusts our address. So a session for an untrusted client is only ever handed out after
the MTA has been told who that client is. Sessions in our own name are shared and reused.
"""

import asyncio
import contextlib
import time

from mailfilter.config import Settings
from mailfilter.errors import cause_of
from mailfilter.upstream import attributes
from mailfilter.upstream.client import Client, endpoint, proxy_header
from mailfilter.upstream.connection import Connection, UpstreamError
from mailfilter.upstream.reply import Reply

# When Postfix forwards this name to us, the mail has come from ourselves.
OWN_HELO = "mailfilter.localhost"
DOCTOR_HELO = "doctor.mailfilter.localhost"  # by which `doctor` sees that its trial came to us
# In the greeting of the smtpd that config/postfix/before-queue.cf sets up. That one takes mail
# for anywhere, because the smtpd in front of us has decided who may relay.
CHECKS_NOTHING = b"/checks-nothing"
ANY_FILTER = " ESMTP mailfilter "  # the mark in our own greeting, for a command that has no other
GREETING_SECONDS = 20
_KEEP_SECONDS = 2  # an idle session holds one of the MTA's processes
_KEEP_COUNT = 20
_EXTENSIONS_SECONDS = 5  # how long what the MTA offered is taken to hold
_EXIM_MESSAGES = 10  # past that in one session, Exim leaves mail for its next queue run


class Refused(Exception):
    """The MTA works, and will not talk to this client. Its reply is meant for the client."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class SpeaksLmtp(UpstreamError):
    """`upstream` is a mail store, not an MTA."""


class Upstream:
    def __init__(self, settings: Settings, banner_mark: str) -> None:
        self._settings = settings
        self._banner_mark = banner_mark.encode()
        self._idle: list[Connection] = []
        # Until we know better, claim everything: a sender bounces mail that needs what we lack.
        self._extensions: dict[str, list[str]] = {"8BITMIME": [], "SMTPUTF8": [], "DSN": []}
        self._next_asking = 0.0
        self._asking = asyncio.Lock()

    async def extensions(self) -> dict[str, list[str]]:
        """What the MTA offers. We ask in our own name, once for all clients that want to know."""
        if time.monotonic() <= self._next_asking:
            return self._extensions
        async with self._asking:
            if time.monotonic() > self._next_asking:
                with contextlib.suppress(UpstreamError):  # MAIL will try again, and report it
                    self.keep(await self._open_own())
                self._next_asking = time.monotonic() + _EXTENSIONS_SECONDS
        return self._extensions

    async def open(
        self, client: Client, forwarded: dict[str, str], fresh: bool = True
    ) -> Connection:
        """A session that is ready for the client's MAIL. Raises UpstreamError or Refused.

        `forwarded` is what a trusted client said of its own client by XFORWARD. Unless the
        session must be `fresh`, it may be one that the MTA has tired of.
        """
        if self._settings.proxy_protocol and not client.trusted:
            return await self._open_by_proxy_header(client)
        connection = (None if fresh else self._take_idle()) or await self._open_own()
        with connection.closed_on_failure():
            if not client.trusted:
                _require_checks(connection)
                await _become(connection, await attributes.of_client(client), client.helo)
            elif forwarded and CHECKS_NOTHING in connection.greeting:
                await _become(connection, *attributes.of_forwarded(forwarded))
            elif forwarded:
                await _forward(connection, forwarded)
        return connection

    async def open_for_stored(self, client: Client) -> Connection:
        """For a message whose recipients the MTA has taken from that client before.

        The session is still `in_own_name` if the MTA has no way to be told who the client was.
        """
        if self._settings.proxy_protocol:
            return await self._open_by_proxy_header(client)
        connection = await self._open_own()
        with connection.closed_on_failure():
            if "ADDR" in connection.extensions.get("XCLIENT", []):
                await _become(connection, await attributes.of_client(client), client.helo)
        return connection

    def keep(self, connection: Connection) -> None:
        """Take back a session that is in no transaction."""
        self._idle = [each for each in self._idle if not each.closed]
        if connection.in_own_name and connection.reusable and len(self._idle) < _KEEP_COUNT:
            connection.idleness.set(_KEEP_SECONDS)
            self._idle.append(connection)
        else:
            connection.quit()

    def _take_idle(self) -> Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if not connection.closed:
                connection.idleness.lift()
                return connection
        return None

    async def _connect(self) -> Connection:
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                loop = asyncio.get_running_loop()
                _, connection = await loop.create_connection(Connection, *self._settings.upstream)
        except OSError as error:
            raise UpstreamError(f"cannot connect: {cause_of(error)}") from None
        return connection

    async def _await_greeting(self, connection: Connection) -> Reply:
        greeting = await connection.reply(GREETING_SECONDS)
        if self._banner_mark in greeting.text:
            raise UpstreamError("upstream leads back to this filter; point it at the MTA")
        if b"Exim" in greeting.text:
            connection.messages_left = _EXIM_MESSAGES
        connection.greeting = greeting.text
        return greeting

    async def _open_own(self) -> Connection:
        connection = await self._connect()
        with connection.closed_on_failure():
            if self._settings.proxy_protocol:
                info = connection.transport.get_extra_info
                ends = endpoint(info("sockname")), endpoint(info("peername"))
                await connection.send(proxy_header(*ends), GREETING_SECONDS)
            _expect(220, "the connection", await self._await_greeting(connection))
            reply = await _hello(connection, OWN_HELO)
            if not reply.ok and await _speaks_lmtp(connection):
                raise SpeaksLmtp("it speaks LMTP, as a mail store does, and we need an MTA's SMTP")
            _expect(250, "EHLO", reply)
        connection.in_own_name = True
        self._extensions = connection.extensions
        self._next_asking = time.monotonic() + _EXTENSIONS_SECONDS
        return connection

    async def _open_by_proxy_header(self, client: Client) -> Connection:
        connection = await self._connect()
        with connection.closed_on_failure():
            await connection.send(proxy_header(client.source, client.destination), GREETING_SECONDS)
            reply = await self._await_greeting(connection)
            _require_checks(connection)
            if reply.ok and client.helo:  # whether a client may skip HELO is for the MTA to say
                reply = await _hello(connection, client.helo)
            if not reply.ok:
                connection.quit()
                # An MTA that expects no PROXY header refuses too, and that is no fault of the
                # client. It would refuse us as well.
                self.keep(self._take_idle() or await self._open_own())
                raise _refusal("the client", reply)
        return connection


def _require_checks(connection: Connection) -> None:
    if CHECKS_NOTHING in connection.greeting:
        raise UpstreamError(
            "the client is outside trusted_peers, and this smtpd would relay for it; "
            "only Postfix should reach us, or run: mailfilter connect --placement port-25"
        )


async def _hello(connection: Connection, name: str) -> Reply:
    reply = await connection.ask(b"EHLO " + name.encode(errors="surrogateescape"), GREETING_SECONDS)
    if reply.ok:
        lines = [line[4:].decode("latin-1").upper().split() for line in reply.text.splitlines()]
        connection.extensions = {words[0]: words[1:] for words in lines[1:] if words}
        connection.helo, connection.name = name, "".join(lines[0][:1]).lower()
    return reply


async def _speaks_lmtp(connection: Connection) -> bool:
    with contextlib.suppress(UpstreamError):
        return (await connection.ask(b"LHLO " + OWN_HELO.encode(), GREETING_SECONDS)).code == 250
    return False


async def _become(connection: Connection, told: dict[str, str], helo: str) -> None:
    """Make the session the client's by XCLIENT, so that the MTA's checks and milters judge it."""
    offered = connection.extensions.get("XCLIENT", [])
    if "ADDR" not in offered:
        raise UpstreamError(
            "the client is outside trusted_peers and the MTA cannot be told who it is; "
            "set proxy_protocol on both sides, or allow XCLIENT"
        )
    connection.in_own_name, connection.helo = False, ""
    for line in attributes.commands("XCLIENT", told, offered):
        reply = await connection.ask(line, GREETING_SECONDS)
        # The reply is the greeting for the new client, unless it is about our command.
        address = told["ADDR"].lower().removeprefix("ipv6:")
        if reply.code in (421, 521, 554) or (not reply.ok and f"[{address}]" in str(reply)):
            raise _refusal("XCLIENT", reply)
        _expect(220, "XCLIENT", reply)
    if helo and not (reply := await _hello(connection, helo)).ok:
        raise _refusal("EHLO", reply)


async def _forward(connection: Connection, forwarded: dict[str, str]) -> None:
    offered = connection.extensions.get("XFORWARD", [])
    for line in attributes.commands("XFORWARD", forwarded, offered):
        if not (await connection.ask(line, GREETING_SECONDS)).ok:
            connection.retire()  # it only feeds the MTA's log, so the mail goes on


def _refusal(what: str, reply: Reply) -> Exception:
    return Refused(reply) if reply.code >= 400 else _unexpected(what, reply)


def _expect(code: int, what: str, reply: Reply) -> None:
    if reply.code != code:
        raise _unexpected(what, reply)


def _unexpected(what: str, reply: Reply) -> UpstreamError:
    return UpstreamError(f"it answered {what} with: {reply}")
