"""aiosmtpd's command loop, on a connection that we look after ourselves.

This file alone rests on private parts of aiosmtpd, whose version pyproject.toml bounds:
`_handle_client` is the loop, which reads from `_reader`, finds commands in `_smtp_methods`, calls
`_reset_timeout` and `sanitized_log` before each, and closes `_writer` at the end. `Server` sets the
loop's other attributes, in place of aiosmtpd's constructor.
"""

import asyncio
import logging
import re
import ssl
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import aiosmtpd.smtp

from mailfilter.deadline import Deadline
from mailfilter.log import fault, log
from mailfilter.smtp import replies
from mailfilter.smtp.inbox import COMMAND_LIMIT, Inbox
from mailfilter.upstream.reply import Reply

_HANDSHAKE_SECONDS = 30
_CLOSING_SECONDS = 5  # for a client to take our last words
_UNSENT_LIMIT = 256 * 1024  # bytes of replies; with more, the client has stopped reading
_REPLIES_IN_A_ROW = 16  # then a flood of pipelined commands lets other sessions run
_CONTROL = re.compile(r"[^ -~]")

for _name in ("mail.log", "mail.debug"):  # aiosmtpd would log what clients type
    logging.getLogger(_name).disabled = True
aiosmtpd.smtp.sanitized_log = lambda *_, **__: None  # it prepares each command for that log


class Server(aiosmtpd.smtp.SMTP):
    """A subclass has a method smtp_NAME for each of its `commands`."""

    commands: tuple[str, ...] = ()
    # What the loop reads. aiosmtpd's constructor would set these, after inspecting all our members
    # and making a stream reader for each connection, so it is not called.
    command_size_limit = COMMAND_LIMIT
    enable_SMTPUTF8 = _tls_handshake_okay = True
    require_starttls = _enforce_call_limit = False
    _proxy_timeout = None
    session: Any = SimpleNamespace(peer=None, extended_smtp=False)

    def __init__(self, hostname: str, ident: str) -> None:
        self.hostname, self.__ident__ = hostname, ident
        self.loop = asyncio.get_running_loop()
        self._smtp_methods: Any = _Commands(self)
        self.inbox = Inbox()
        self.deadline = Deadline(self.on_deadline)
        self.encrypted = False
        self._wire: asyncio.Transport
        self._task: asyncio.Task[None]
        self._shaking_hands = False
        self._replies = 0

    async def begin(self) -> None:
        """Runs before the greeting; may hang up."""

    def ended(self) -> None:
        """Runs once, however the session ends."""

    def on_deadline(self) -> None:
        """Runs when `deadline` has passed."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._use(transport)
        self._reader = self.inbox  # type: ignore[assignment]
        self._task = self.loop.create_task(self._converse())
        self._task.add_done_callback(self._clean_up)

    def _use(self, transport: Any) -> None:
        self.transport = self._wire = self._writer = self.inbox.transport = transport

    def data_received(self, data: bytes) -> None:
        self.inbox.feed(data)

    def eof_received(self) -> bool:
        """A client that has said all it has to say may still read our replies."""
        self.inbox.end()
        return not self.encrypted

    def connection_lost(self, error: Exception | None) -> None:
        self._task.cancel()

    def pause_writing(self) -> None:
        """No reply waits: a client that stops reading them is hung up on."""

    def resume_writing(self) -> None:
        pass

    def _reset_timeout(self, duration: float | None = None) -> None:
        """Not every command earns a client more time; the subclass sets `deadline`."""

    async def _converse(self) -> None:
        try:
            await self.begin()
            await self._handle_client()
        except asyncio.CancelledError:
            pass  # if the task kept it, its traceback would keep the message in memory

    def _clean_up(self, task: asyncio.Task[None]) -> None:
        self._close(None)
        self.deadline.cancel()
        self.inbox.clear()
        self._smtp_methods = None
        self.ended()

    async def handle_exception(self, error: Exception) -> str:
        if not isinstance(error, EOFError | OSError):
            log("session_error", cause=fault(error))
            self.hang_up(replies.FAULT)
        self.hang_up()

    async def push(self, status: Any) -> None:
        """aiosmtpd's own replies, which may quote the client."""
        if status is not None:
            await self.reply(Reply(_CONTROL.sub("?", status[:200]).encode()))

    async def reply(self, reply: Reply) -> None:
        if reply.text.startswith(b"421"):
            self.hang_up(reply)
        if self._wire.is_closing() or self._wire.get_write_buffer_size() > _UNSENT_LIMIT:
            self.hang_up()
        self._wire.write(reply.text + b"\r\n")
        self._replies += 1
        if self._replies % _REPLIES_IN_A_ROW == 0:
            await asyncio.sleep(0)

    def hang_up(self, farewell: Reply | None = None) -> NoReturn:
        """End the session from within."""
        self._close(farewell)
        raise asyncio.CancelledError  # the one exception that aiosmtpd takes for the end

    def cut_off(self, farewell: Reply) -> None:
        """End the session from outside, whatever it is waiting for."""
        self._close(None if self._shaking_hands else farewell)
        self._task.cancel()

    def _close(self, farewell: Reply | None) -> None:
        if not self._wire.is_closing():
            if farewell:
                self._wire.write(farewell.text + b"\r\n")
            if self._wire.get_write_buffer_size():
                self.loop.call_later(_CLOSING_SECONDS, self._wire.abort)
            self._wire.close()

    async def start_tls(self, context: ssl.SSLContext) -> None:
        # RFC 3207 section 4.2: what came before the handshake must not pass for encrypted.
        self.inbox.clear()
        self._wire.write(replies.START_TLS.text + b"\r\n")
        self.encrypted = self._shaking_hands = True
        self.inbox.transport = None  # there is none to pause until the handshake has returned
        self._use(
            await self.loop.start_tls(
                self._wire,
                self,
                context,
                server_side=True,
                ssl_handshake_timeout=_HANDSHAKE_SECONDS,
                ssl_shutdown_timeout=_CLOSING_SECONDS,
            )
        )
        self._shaking_hands = False


class _Commands(NamedTuple):
    """Finds a method when it is wanted. A dict of them all would be made for each connection."""

    server: Server

    def get(self, command: str) -> Any:
        return getattr(self.server, f"smtp_{command}") if command in self.server.commands else None
