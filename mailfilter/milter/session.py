"""One connection from the MTA. It carries many messages, and a fault ends only this one."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable

from mailfilter.deadline import Deadline
from mailfilter.intake import Intake
from mailfilter.log import fault, log
from mailfilter.milter import packets
from mailfilter.milter.header import Header
from mailfilter.milter.messages import Incoming, Outgoing
from mailfilter.policy import Envelope
from mailfilter.smtp import replies
from mailfilter.smtp.inbox import Inbox
from mailfilter.upstream.client import Ip, parse_ip, within
from mailfilter.upstream.gate import DOCTOR_HELO

# The MTA says nothing while its client uploads a message. Sendmail's library waits as long.
_UPLOAD_SECONDS = 7200
_GOODBYE_SECONDS = 1
_LARGE_PIECE = 64 * 1024  # bytes; after one, other connections get their turn
_UNSENT_LIMIT = 2**21  # bytes; with more, the MTA has stopped reading


class Conversation:
    """From the MTA's packets to our answers. Raises Malformed, or EOFError at its end."""

    def __init__(self, intake: Intake) -> None:
        self.message: Incoming | Outgoing | None = None
        self.is_stopping = False
        self._intake = intake
        self._reader = packets.Reader()
        self._terms: packets.Terms | None = None
        self._has_login = False
        self._client: Ip | None = None
        self._port, self._helo = 0, ""

    async def follow(self, piece: bytes, send: Callable[[bytes], None]) -> None:
        """A piece may hold many packets, or a part of one."""
        for command, data in self._reader.feed(piece):
            if command == packets.OPTIONS:
                self._terms = packets.agree(data)
                send(self._terms.answer)
            elif self._terms is None:
                raise packets.Malformed("it did not begin with its options")
            elif command == packets.MACROS:  # Postfix sends some before each header field
                if data.startswith(packets.MAIL):
                    self._has_login |= bool(packets.macros(data).get(b"auth_authen"))
            elif command == packets.END:
                self._current().add_body(data)
                send(await self._current().end())
                self.message = None
            else:
                answer = self._answer(command, data, self._terms)
                if answer and command not in self._terms.unanswered:
                    send(answer)
        if self.message:
            await self.message.catch_up()

    def _answer(self, command: bytes, data: bytes, terms: packets.Terms) -> bytes:
        match command:
            case packets.HEADER:
                self._current().add_field(*packets.strings(data, fewest=2)[:2])
            case packets.CONNECT:
                self._client, self._port = packets.client(data)
            case packets.HELO:
                self._helo = packets.text(data)
            case packets.MAIL:
                return self._begin(_address(data), terms)
            case packets.RCPT:
                return self._current().add_recipient(_address(data))
            case packets.END_OF_HEADER:
                self._current().add_body(b"\r\n")
            case packets.BODY:
                self._current().add_body(data)
            case packets.ABORT:
                self.message = None
                return b""
            case packets.NEXT_CLIENT:
                self.message, self._has_login, self._client, self._helo = None, False, None, ""
                return b""
            case packets.QUIT:
                raise EOFError
            case packets.DATA | packets.UNKNOWN:
                pass
            case _:
                raise packets.Malformed("a packet has an unknown command")
        return packets.CONTINUE

    def _current(self) -> Incoming | Outgoing:
        if self.message is None:
            raise packets.Malformed("a part of a message came before its sender")
        return self.message

    def _begin(self, sender: str, terms: packets.Terms) -> bytes:
        # For mail from `sendmail`, Postfix makes up a client on loopback that has no port.
        is_local = self._client is not None and self._client.is_loopback and not self._port
        has_login, self._has_login = self._has_login, False
        if has_login or is_local:
            self.message = Outgoing(self._intake, sender)
            return packets.CONTINUE
        if self.is_stopping:
            return packets.reply(replies.TRY_LATER.text)
        if self._helo == DOCTOR_HELO:
            self._intake.counters.add("probes")
        envelope = Envelope(sender, (), self._client, helo=self._helo)
        self.message = Incoming(self._intake, envelope, Header(terms.keeps_leading_space))
        return packets.CONTINUE


def _address(data: bytes) -> str:
    return packets.text(data).removeprefix("<").removesuffix(">")


class Session(asyncio.Protocol):
    def __init__(self, intake: Intake, sessions: set["Session"]) -> None:
        self._intake, self._sessions = intake, sessions
        self._conversation = Conversation(intake)
        self._inbox = Inbox()
        self._transport: asyncio.Transport
        self._task: asyncio.Task[None]
        self._tcp: socket.socket | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = self._inbox.transport = transport  # type: ignore[assignment]
        self._sessions.add(self)
        self._intake.counters.add("connections")
        self._task = asyncio.get_running_loop().create_task(self._converse())
        self._deadline = Deadline(self._transport.abort)
        self._task.add_done_callback(self._clean_up)

    def data_received(self, data: bytes) -> None:
        self._inbox.feed(data)
        if self._tcp:  # or the MTA's next packet waits for our delayed ACK
            self._tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def eof_received(self) -> bool:
        self._inbox.end()
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._task.cancel()

    def wind_down(self) -> None:
        """A message that has begun may finish."""
        self._conversation.is_stopping = True
        self._allow_silence()

    def _allow_silence(self) -> None:
        if self._conversation.message:
            self._deadline.set(_UPLOAD_SECONDS)
        elif self._conversation.is_stopping:
            self._deadline.set(_GOODBYE_SECONDS)
        else:
            self._deadline.set(self._intake.settings.limits.idle_seconds)

    async def _converse(self) -> None:
        try:
            with contextlib.suppress(EOFError, asyncio.CancelledError):
                self._admit()
                await self._answer_all()
        except (packets.Malformed, ConnectionRefusedError) as error:
            log("refused", at="milter", cause=str(error))
        except Exception as error:  # the MTA then does what it does while we are down
            log("session_error", at="milter", cause=fault(error))

    def _admit(self) -> None:
        settings, peer = self._intake.settings, self._transport.get_extra_info("peername")
        if self._intake.counters.total("connections") > settings.limits.connections:
            raise ConnectionRefusedError("limits.connections is reached")
        if not isinstance(self._transport.get_extra_info("sockname"), str):  # as a Unix socket's is
            self._tcp = self._transport.get_extra_info("socket")
            if not peer or not within(parse_ip(peer[0]), settings.trusted_peers):
                raise ConnectionRefusedError(f"{peer and peer[0]} is not among trusted_peers")

    async def _answer_all(self) -> None:
        while self._transport.get_write_buffer_size() < _UNSENT_LIMIT:
            self._allow_silence()
            piece = await self._inbox.read_piece()
            started = time.process_time() if len(piece) > _LARGE_PIECE else None
            await self._conversation.follow(piece, self._send)
            if started is not None:
                await self._intake.lane.pause_upload(time.process_time() - started)
        self._transport.abort()

    def _send(self, answer: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(answer)

    def _clean_up(self, task: asyncio.Task[None]) -> None:
        self._conversation.message = None
        self._deadline.cancel()
        self._transport.close()
        self._sessions.remove(self)
        self._intake.counters.add("connections", -1)
