"""One client's SMTP session: what each command does."""

import contextlib
import re
import time
from collections.abc import Awaitable

from mailfilter.log import log
from mailfilter.smtp import identity, replies
from mailfilter.smtp.admission import Admission
from mailfilter.smtp.connection import UpstreamError
from mailfilter.smtp.framing import Decoder
from mailfilter.smtp.identity import Endpoint
from mailfilter.smtp.relay import Relay
from mailfilter.smtp.replies import Reply
from mailfilter.smtp.site import Site
from mailfilter.smtp.transaction import Transaction
from mailfilter.smtp.upstream import OWN_HELO

_GOODBYE_SECONDS = 1

# Only for the log and the policy: the MTA gets the argument as it came, and judges it.
_PATH = re.compile(r'[^:]*:\s*(?:<(?:@[^:>]*:)?((?>(?:"(?>(?:\\.|[^"\\])*)"|[^>])*))>|(\S*))(.*)')
_SIZE = re.compile(r"\sSIZE=([0-9]{1,20})(?!\S)", re.IGNORECASE)
_NOT_IN_A_COMMAND = re.compile(r"[\0\r]")


class Session(Admission):
    commands = (
        "HELO", "EHLO", "STARTTLS", "MAIL", "RCPT", "DATA", "RSET", "NOOP", "VRFY", "QUIT",
        "XCLIENT", "XFORWARD", "PROXY",
    )  # fmt: skip

    def __init__(self, site: Site, sessions: set[Admission]) -> None:
        super().__init__(site, sessions)
        self._relay: Relay | None = None
        self._transaction: Transaction | None = None
        self._forwarded: dict[str, str] = {}
        self._xclient_helo: str | None = None
        self._deferral: Reply | None = None  # repeated to the commands pipelined behind it

    def ended(self) -> None:
        self._drop_relay()
        super().ended()

    def allow_silence(self, seconds: float | None = None) -> None:
        """While the daemon stops, a transaction may finish, and then there is time for QUIT."""
        leaving = self._site.stopping and self._transaction is None
        super().allow_silence(_GOODBYE_SECONDS if leaving else seconds)

    def farewell(self) -> Reply:
        return replies.STOPPING if self._site.stopping else replies.IDLE

    def _drop_relay(self) -> None:
        if self._relay:
            self._relay.close()
        self._relay = self._transaction = None

    def _current_relay(self) -> Relay:
        if self._relay is None or self._relay.upstream is not self._site.upstream:
            self._drop_relay()  # the settings have changed, and trust may have with them
            self._client.trusted = self._trusts(self._client.source)
            patience = self._site.settings.limits.idle_seconds
            self._relay = Relay(self._site.upstream, self._client, patience)
        return self._relay

    async def _reset(self) -> None:
        self._transaction = self._deferral = None
        self._forwarded = {}
        if self._relay:
            await self._relay.reset()
        self.allow_silence()

    async def _relayed(self, request: Awaitable[Reply]) -> Reply:
        self.waiting_on_us = True
        try:
            return await request
        except UpstreamError as error:
            self._deferral = self._site.upstream_failed(error, self._client.source.ip)
            return self._deferral
        finally:
            self.allow_silence()

    async def _greeted(self, name: str | None) -> bool:
        if not name or _NOT_IN_A_COMMAND.search(name):
            await self.reply(replies.BAD_SYNTAX)
            return False
        await self._reset()
        self._client.helo = self._xclient_helo or name
        return True

    async def smtp_HELO(self, hostname: str) -> None:
        if await self._greeted(hostname):
            await self.reply(Reply(f"250 {self.hostname}".encode()))

    async def smtp_EHLO(self, hostname: str) -> None:
        if not await self._greeted(hostname):
            return
        site = self._site
        if site.upstream.extensions_are_stale and not self._anonymous:
            self.waiting_on_us = True
            with contextlib.suppress(UpstreamError):  # MAIL will try again, and report it
                await self._current_relay().learn_extensions()
        theirs = site.upstream.extensions
        sizes = [int(size) for size in theirs.get("SIZE", []) if size.isdecimal() and int(size)]
        lines = [
            self.hostname,
            "PIPELINING",
            f"SIZE {min([site.size_limit, *sizes])}",
        ]
        lines += [name for name in ("8BITMIME", "SMTPUTF8", "DSN") if name in theirs]
        if site.tls and not self.encrypted:
            lines.append("STARTTLS")
        if self._client.trusted:
            lines.append(f"XCLIENT {' '.join(identity.XCLIENT_ATTRIBUTES)}")
            lines.append(f"XFORWARD {' '.join(identity.XFORWARD_ATTRIBUTES)}")
        text = "".join(f"250-{line}\r\n" for line in lines) + "250 ENHANCEDSTATUSCODES"
        await self.reply(Reply(text.encode()))

    async def smtp_STARTTLS(self, arg: str) -> None:
        if arg or self.encrypted or not self._site.tls:
            return await self.reply(replies.BAD_SYNTAX if arg else replies.NO_TLS)
        await self._reset()
        self._client.helo = ""
        await self.start_tls(self._site.tls)

    async def smtp_MAIL(self, arg: str | None) -> None:
        await self.reply(await self._relayed(self._mail(arg or "")))

    async def _mail(self, arg: str) -> Reply:
        path = _path(arg)
        if self._site.stopping and not self._transaction:
            return replies.STOPPING
        if self._transaction or not path:
            return replies.IN_TRANSACTION if path else replies.BAD_SYNTAX
        sender, parameters = path
        if self._anonymous:
            raise UpstreamError("the balancer's PROXY header names no client")
        if self._forwarded.get("HELO") == OWN_HELO:
            log(
                "refused",
                cause="upstream is the smtpd that hands mail to us; point it at the one behind",
            )
            return replies.LOOP
        if (size := _SIZE.search(parameters)) and int(size[1]) > self._site.size_limit:
            return replies.TOO_BIG
        relay, client = self._current_relay(), self._client.source.ip
        reply = await relay.mail(_line("MAIL", arg), self._forwarded)
        if reply.ok:
            self._deferral = None
            if "ADDR" in self._forwarded:
                with contextlib.suppress(ValueError):
                    client = identity.attribute_ip(self._forwarded["ADDR"])
            # Postfix forwards a queue id only when it has one, that is, as a content_filter.
            queued = self._forwarded.get("IDENT", identity.UNAVAILABLE) != identity.UNAVAILABLE
            self._transaction = Transaction(self._site, relay, sender, client, queued)
        return reply

    async def smtp_RCPT(self, arg: str | None) -> None:
        path = _path(arg or "")
        if not self._transaction or not self._relay:
            reply = self._deferral or replies.NEED_MAIL
        elif not arg or not path:
            reply = replies.BAD_SYNTAX
        elif len(self._transaction.recipients) >= self._site.settings.limits.recipients:
            reply = replies.TOO_MANY_RECIPIENTS
        elif (reply := await self._relayed(self._relay.envelope(_line("RCPT", arg)))).ok:
            self._transaction.recipients.append(path[0])
        await self.reply(reply)

    async def smtp_DATA(self, arg: str) -> None:
        transaction = self._transaction
        if not transaction or not transaction.recipients:
            return await self.reply(self._deferral or replies.NEED_RCPT)
        if arg:
            return await self.reply(replies.BAD_SYNTAX)
        await self.reply(replies.SEND_DATA)
        try:
            await self._receive(transaction)
        finally:
            reply = transaction.finish()
        if reply.ok:
            self._errors = 0
        await self.reply(reply)
        await self._reset()

    async def _receive(self, transaction: Transaction) -> None:
        decoder = Decoder()
        while decoder.rest is None:
            chunk = await self.read_chunk()
            started = time.process_time()
            data = decoder.feed(chunk)
            self.waiting_on_us = True
            await transaction.add(data, last=decoder.rest is not None)
            self.waiting_on_us = False
            if not transaction.too_big:  # past the limit, an endless upload runs into the timer
                self.allow_silence()
            if decoder.rest is None:
                await self._site.take_turn(time.process_time() - started)
        self.unread(decoder.rest)

    async def smtp_RSET(self, arg: str) -> None:
        await self._reset()
        await self.reply(replies.OK)

    async def smtp_NOOP(self, arg: str) -> None:
        await self.reply(replies.OK)

    async def smtp_VRFY(self, arg: str) -> None:
        await self.reply(replies.CANNOT_VERIFY)

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if attributes := await self._attributes(arg, identity.XFORWARD_ATTRIBUTES):
            self._forwarded = self._forwarded | attributes
            await self.reply(replies.OK)

    async def smtp_XCLIENT(self, arg: str | None) -> None:
        attributes = await self._attributes(arg, identity.XCLIENT_ATTRIBUTES)
        if not attributes:
            return None
        source, names = self._client.source, self._client.names
        try:
            ip = identity.attribute_ip(attributes["ADDR"]) if "ADDR" in attributes else source.ip
        except ValueError:
            return await self.reply(replies.BAD_SYNTAX)
        port = attributes.get("PORT", "")
        self._become(
            Endpoint(ip, int(port) % 65536 if port.isdecimal() else source.port),
            self._client.destination,
        )
        self._drop_relay()
        if name := attributes.get("NAME"):
            names = name, attributes.get("REVERSE_NAME", name)
        self._client.names = names
        if (
            re.fullmatch(r"[!-~]+", helo := attributes.get("HELO", ""))
            and helo != identity.UNAVAILABLE
        ):
            self._xclient_helo = helo
        self._forwarded = {}
        await self.push(f"220 {self.hostname} {self.__ident__}")

    async def _attributes(self, arg: str | None, known: tuple[str, ...]) -> dict[str, str]:
        """Read a trusted peer's word about its own client, or refuse it and return nothing."""
        refusal = replies.IN_TRANSACTION if self._client.trusted else replies.NOT_AUTHORIZED
        if self._client.trusted and not self._transaction:
            try:
                return identity.parse_attributes(arg or "", known)
            except ValueError:
                refusal = replies.BAD_SYNTAX
        await self.reply(refusal)
        return {}


def _path(arg: str) -> tuple[str, str] | None:
    """The address and the parameters of a MAIL or RCPT argument."""
    found = None if _NOT_IN_A_COMMAND.search(arg) else _PATH.match(arg)
    return (found[1] or found[2] or "", found[3]) if found else None


def _line(verb: str, arg: str) -> bytes:
    return f"{verb} {arg}".encode(errors="surrogateescape")
