"""One client's SMTP session: what each command does, and how long the client may take."""

import contextlib
import re
import time
from collections.abc import Awaitable

from mailfilter.log import log
from mailfilter.policy import Envelope
from mailfilter.smtp import replies
from mailfilter.smtp.admission import Admission, TurnedAway
from mailfilter.smtp.arguments import NOT_IN_A_COMMAND, Path, read_path
from mailfilter.smtp.framing import Decoder
from mailfilter.smtp.proxy import Proxy
from mailfilter.smtp.server import Server
from mailfilter.smtp.transaction import Transaction
from mailfilter.upstream import attributes
from mailfilter.upstream.client import UNAVAILABLE, Client, Endpoint, endpoint
from mailfilter.upstream.connection import UpstreamError
from mailfilter.upstream.gate import DOCTOR_HELO, OWN_HELO
from mailfilter.upstream.relay import Relay
from mailfilter.upstream.reply import Reply

_PROXY_HEADER_SECONDS = 10
_GOODBYE_SECONDS = 1  # for QUIT, while the daemon stops
# Bytes a second that an untrusted client must keep up in DATA; as Postfix's smtpd_min_data_rate.
LOWEST_RATE = 500


class Session(Server):
    commands = (
        "HELO", "EHLO", "STARTTLS", "MAIL", "RCPT", "DATA", "RSET", "NOOP", "VRFY", "QUIT",
        "XCLIENT", "XFORWARD", "PROXY",
    )  # fmt: skip

    def __init__(self, proxy: Proxy, sessions: set["Session"]) -> None:
        super().__init__(proxy.hostname, f"ESMTP mailfilter {proxy.banner_mark}")
        self._proxy = proxy
        self._sessions = sessions
        self._admission: Admission
        self._relay: Relay | None = None
        self._transaction: Transaction | None = None
        self._forwarded: dict[str, str] = {}
        self._xclient_helo: str | None = None
        self._deferral: Reply | None = None  # repeated to the commands pipelined behind it
        self._waiting_on_us = False  # the client is not idle while it waits for our reply

    @property
    def _client(self) -> Client:
        return self._admission.client

    async def begin(self) -> None:
        assert self.transport
        names = [self.transport.get_extra_info(name) for name in ("peername", "sockname")]
        if not all(names):  # reset before we got to it
            self.hang_up()
        self._admission = Admission(self._proxy, *map(endpoint, names))
        self._sessions.add(self)
        self.deadline.set(_PROXY_HEADER_SECONDS)
        try:
            await self._admission.enter(self.inbox)
        except TurnedAway as away:
            self.hang_up(away.farewell)
        self.allow_silence()

    def ended(self) -> None:
        self._drop_relay()
        if self in self._sessions:
            self._sessions.remove(self)
            self._admission.leave()

    def allow_silence(self) -> None:
        """While the daemon stops, a transaction may finish, and then there is time for QUIT."""
        leaving = self._proxy.stopping and self._transaction is None
        self.deadline.set(_GOODBYE_SECONDS if leaving else self._proxy.settings.limits.idle_seconds)

    def on_deadline(self) -> None:
        if self._waiting_on_us:
            self.allow_silence()
        else:
            self.cut_off(replies.STOPPING if self._proxy.stopping else replies.IDLE)

    async def reply(self, reply: Reply) -> None:
        self._waiting_on_us = False
        await super().reply(reply)
        if reply.text.startswith(b"5"):
            self._admission.count_error()
        if self._admission.has_outstayed:
            self.hang_up(replies.TOO_MANY_ERRORS)
        if self._client.trusted and not self._proxy.stopping:  # others earn time by getting on
            self.allow_silence()

    def _drop_relay(self) -> None:
        if self._relay:
            self._relay.close()
        self._relay = self._transaction = None

    def _current_relay(self) -> Relay:
        if self._relay is None or self._relay.upstream is not self._proxy.upstream:
            self._drop_relay()
            self._admission.review_trust()
            patience = self._proxy.settings.limits.idle_seconds
            self._relay = Relay(self._proxy.upstream, self._client, patience)
        return self._relay

    async def _reset(self) -> None:
        self._transaction = self._deferral = None
        self._forwarded = {}
        if self._relay:
            await self._relay.reset()
        if self._proxy.stopping:
            self.allow_silence()

    async def _relayed(self, request: Awaitable[Reply]) -> Reply:
        self._waiting_on_us = True
        try:
            reply = await request
        except UpstreamError as error:
            reply = self._deferral = self._proxy.upstream_failed(error, self._client.source.ip)
        if not reply.ok:
            self._admission.count_useless()
        self.allow_silence()
        return reply

    async def _greeted(self, name: str | None) -> bool:
        if not name or NOT_IN_A_COMMAND.search(name):
            await self.reply(replies.BAD_SYNTAX)
            return False
        await self._reset()
        if self._client.helo:
            self._admission.count_useless()
        else:
            self.allow_silence()
        self._client.helo = self._xclient_helo or name
        return True

    async def smtp_HELO(self, hostname: str) -> None:
        if await self._greeted(hostname):
            await self.reply(Reply(f"250 {self.hostname}".encode()))

    async def smtp_EHLO(self, hostname: str) -> None:
        if not await self._greeted(hostname):
            return
        self._waiting_on_us = True
        theirs = await self._proxy.upstream.extensions()
        sizes = [int(size) for size in theirs.get("SIZE", []) if size.isdecimal() and int(size)]
        lines = [
            self.hostname,
            "PIPELINING",
            f"SIZE {min([self._proxy.settings.size_limit, *sizes])}",
        ]
        lines += [name for name in ("8BITMIME", "SMTPUTF8", "DSN") if name in theirs]
        if self._proxy.tls and not self.encrypted:
            lines.append("STARTTLS")
        if self._client.trusted:
            lines.append(f"XCLIENT {' '.join(attributes.XCLIENT)}")
            lines.append(f"XFORWARD {' '.join(attributes.XFORWARD)}")
        text = "".join(f"250-{line}\r\n" for line in lines) + "250 ENHANCEDSTATUSCODES"
        await self.reply(Reply(text.encode()))

    async def smtp_STARTTLS(self, arg: str) -> None:
        tls = self._proxy.tls
        if arg or self.encrypted or not tls:
            return await self._answer_useless(replies.BAD_SYNTAX if arg else replies.NO_TLS)
        await self._reset()
        self._client.helo = ""
        self.allow_silence()
        await self.start_tls(tls)

    async def smtp_MAIL(self, arg: str | None) -> None:
        path = read_path("MAIL", arg)
        if self._transaction:
            reply = replies.IN_TRANSACTION
        elif self._proxy.stopping:
            reply = replies.STOPPING
        elif not path:
            reply = replies.BAD_SYNTAX
        elif path.announced_size > self._proxy.settings.size_limit:
            reply = replies.TOO_BIG
        else:
            reply = await self._relayed(self._mail(path))
        await self.reply(reply)

    async def _mail(self, path: Path) -> Reply:
        if self._admission.anonymous:
            raise UpstreamError("the balancer's PROXY header names no client")
        helo = self._forwarded.get("HELO", self._client.helo)
        if helo == OWN_HELO and self._forwarded:
            cause = "upstream is the smtpd that hands mail to us; point it at the one behind"
            log("refused", cause=cause)
            return replies.LOOP
        if helo == DOCTOR_HELO:
            self._proxy.counters.add("probes")
        relay = self._current_relay()
        reply = await relay.mail(path.line, self._forwarded if self._client.trusted else {})
        if reply.ok:
            self._deferral = None
            self._transaction = Transaction(self._proxy, relay, self._envelope(path.address))
        return reply

    def _envelope(self, sender: str) -> Envelope:
        client = self._client.source.ip
        if "ADDR" in self._forwarded:
            with contextlib.suppress(ValueError):
                client = attributes.parse_address(self._forwarded["ADDR"])
        helo = self._forwarded.get("HELO", self._client.helo)
        return Envelope(sender, (), client, attributes.is_queued(self._forwarded), helo)

    async def smtp_RCPT(self, arg: str | None) -> None:
        path = read_path("RCPT", arg)
        if not self._transaction or not self._relay:
            reply = self._deferral or replies.NEED_MAIL
        elif not path:
            reply = replies.BAD_SYNTAX
        elif len(self._transaction.recipients) >= self._proxy.settings.limits.recipients:
            reply = replies.TOO_MANY_RECIPIENTS
        elif (reply := await self._relayed(self._relay.envelope(path.line))).ok:
            self._transaction.recipients.append(path.address)
        await self.reply(reply)

    async def smtp_DATA(self, arg: str) -> None:
        transaction = self._transaction
        if not transaction or not transaction.recipients:
            return await self.reply(self._deferral or replies.NEED_RCPT)
        if arg:
            return await self.reply(replies.BAD_SYNTAX)
        self.allow_silence()
        await self.reply(replies.SEND_DATA)
        try:
            await self._receive(transaction)
        finally:
            reply = transaction.finish()
        if reply.ok:
            self._admission.forgive()
        self.allow_silence()
        await self.reply(reply)
        await self._reset()

    async def _receive(self, transaction: Transaction) -> None:
        decoder = Decoder()
        while decoder.rest is None:
            piece = await self.inbox.read_piece()
            started = time.process_time()
            data = decoder.feed(piece)
            self._waiting_on_us = True
            await transaction.add(data, last=decoder.rest is not None)
            if decoder.rest is None:
                await self._proxy.intake.lane.pause_upload(time.process_time() - started)
            self._waiting_on_us = False
            if not transaction.too_big:  # past the limit, an endless upload runs into the timer
                self._reward_upload(len(piece))
        self.inbox.unread(decoder.rest)

    def _reward_upload(self, size: int) -> None:
        if self._client.trusted:
            self.allow_silence()
        else:
            self.deadline.extend(size / LOWEST_RATE, self._proxy.settings.limits.idle_seconds)

    async def _answer_useless(self, reply: Reply) -> None:
        self._admission.count_useless()
        await self.reply(reply)

    async def smtp_RSET(self, arg: str) -> None:
        await self._reset()
        await self._answer_useless(replies.OK)

    async def smtp_NOOP(self, arg: str) -> None:
        await self._answer_useless(replies.OK)

    async def smtp_VRFY(self, arg: str) -> None:
        await self._answer_useless(replies.CANNOT_VERIFY)

    async def smtp_QUIT(self, arg: str) -> None:
        self.hang_up(replies.BYE)

    async def smtp_PROXY(self, arg: str) -> None:
        # An unlisted balancer on loopback would lend its trust to the whole world.
        cause = "it sent a PROXY header; if it is your balancer, list it under balancers"
        self.hang_up(self._admission.turn_away(cause, replies.NOT_A_BALANCER).farewell)

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if told := await self._attributes(arg, attributes.XFORWARD):
            self._forwarded = self._forwarded | told
            await self.reply(replies.OK)

    async def smtp_XCLIENT(self, arg: str | None) -> None:
        told = await self._attributes(arg, attributes.XCLIENT)
        if not told:
            return None
        source, names = self._client.source, self._client.names
        try:
            ip = attributes.parse_address(told["ADDR"]) if "ADDR" in told else source.ip
        except ValueError:
            return await self.reply(replies.BAD_SYNTAX)
        port = int(told["PORT"]) % 65536 if told.get("PORT", "").isdecimal() else source.port
        self._admission.become(Endpoint(ip, port))
        self._drop_relay()
        if name := told.get("NAME"):
            names = name, told.get("REVERSE_NAME", name)
        self._client.names = names
        helo = told.get("HELO", UNAVAILABLE)
        if helo != UNAVAILABLE and re.fullmatch(r"[!-~]+", helo):
            self._xclient_helo = helo
        self._forwarded = {}
        await self.push(f"220 {self.hostname} {self.__ident__}")

    async def _attributes(self, arg: str | None, known: tuple[str, ...]) -> dict[str, str]:
        """Read a trusted peer's word about its own client, or refuse it and return nothing."""
        refusal = replies.IN_TRANSACTION if self._client.trusted else replies.NOT_AUTHORIZED
        if self._client.trusted and not self._transaction:
            try:
                return attributes.parse(arg or "", known)
            except ValueError:
                refusal = replies.BAD_SYNTAX
        await self.reply(refusal)
        return {}
