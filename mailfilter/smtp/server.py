"""aiosmtpd's SMTP, bent to what a transparent proxy needs.

Everything that touches aiosmtpd's private parts is in this file, and pyproject.toml bounds its
version. `Admission` and `Session` build on it.
"""

import asyncio
import logging
import re
import ssl
from typing import Any, NoReturn

from aiosmtpd.smtp import SMTP

from mailfilter.log import fault, log
from mailfilter.smtp import replies
from mailfilter.smtp.deadline import Deadline
from mailfilter.smtp.replies import Reply

COMMAND_LIMIT = 4096
_CHUNK = 128 * 1024
_HANDSHAKE_SECONDS = 30
_CONTROL = re.compile(r"[^ -~]")

for _name in ("mail.log", "mail.debug"):  # aiosmtpd would log what clients type
    logging.getLogger(_name).disabled = True


class Server(SMTP):
    commands: tuple[str, ...] = ()
    line_length_limit = 64 * 1024  # the stream's buffer; lines of a message have no limit
    command_size_limit = COMMAND_LIMIT

    def __init__(self, hostname: str, ident: str, idle_seconds: float) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            _NO_HOOKS,
            hostname=hostname,
            ident=ident,
            timeout=idle_seconds,
            enable_SMTPUTF8=True,
            loop=loop,
        )
        self.command_size_limits = _COMMAND_LIMITS
        self.encrypted = False
        self.waiting_on_us = False  # the client is not idle while it waits for our reply
        self._replies = 0
        self._deadline = Deadline(self._timeout_cb)
        self._timeout_handle = self._deadline  # type: ignore[assignment]  # aiosmtpd cancels it

    def __dir__(self) -> list[str]:
        """aiosmtpd finds commands by inspecting all members for each connection."""
        return [f"smtp_{command}" for command in self.commands]

    async def admit(self) -> None:
        """Runs before the greeting; may hang up."""

    def ended(self) -> None:
        """Runs once, however the session ends."""

    def count_error(self) -> None:
        """Runs for each 5xx reply; may hang up."""

    async def _handle_client(self) -> None:
        try:
            await self.admit()
            await super()._handle_client()
        except OSError:
            pass  # the client is gone
        finally:
            self._writer.close()
            self._smtp_methods.clear()  # a cycle, which would keep the buffers alive
            self.ended()

    def eof_received(self) -> bool | None:
        """A client that has said all it has to say may still read our replies."""
        self._reader.feed_eof()
        return not self.encrypted

    async def handle_exception(self, error: Exception) -> str:
        if not isinstance(error, EOFError | OSError):
            log("session_error", cause=fault(error))
            self.hang_up(Reply(b"421" + replies.TRY_LATER.text[3:]))
        self.hang_up()

    async def push(self, status: Any) -> None:
        """aiosmtpd's own replies, which may quote the client."""
        if status is not None:
            await self.reply(Reply(_CONTROL.sub("?", status[:200]).encode()))

    async def reply(self, reply: Reply) -> None:
        if reply.text.startswith(b"421"):
            self.hang_up(reply)
        if self._writer.is_closing():
            self.hang_up()
        self._writer.write(reply.text + b"\r\n")
        self.waiting_on_us = False
        if reply.text.startswith(b"5"):
            self.count_error()
        self._replies += 1
        if self._replies % 16 == 0:  # a flood of pipelined commands must let others run
            await self._writer.drain()
            await asyncio.sleep(0)

    def hang_up(self, farewell: Reply | None = None) -> NoReturn:
        self._close(farewell)
        raise asyncio.CancelledError  # the one exception that aiosmtpd takes for the end

    def _close(self, farewell: Reply | None) -> None:
        transport = self._writer.transport
        if not transport.is_closing():
            if farewell:
                transport.write(farewell.text + b"\r\n")
            if transport.get_write_buffer_size():  # it has stopped reading
                transport.abort()
            transport.close()

    def allow_silence(self, seconds: float | None = None) -> None:
        self._deadline.set(seconds or self._timeout_duration)

    def _reset_timeout(self, duration: float | None = None) -> None:
        self.allow_silence(duration)

    def farewell(self) -> Reply:
        return replies.IDLE

    def _timeout_cb(self) -> None:
        if self.waiting_on_us:
            self._reset_timeout()
        else:
            self._close(self.farewell())

    @property
    def reader(self) -> asyncio.StreamReader:
        return self._reader

    async def read_chunk(self) -> bytes:
        chunk = await self._reader.read(_CHUNK)
        if not chunk:
            raise EOFError
        return chunk

    def unread(self, data: bytes) -> None:
        self._reader._buffer[:0] = data  # type: ignore[attr-defined]

    async def start_tls(self, context: ssl.SSLContext) -> None:
        await self._writer.drain()
        # RFC 3207 section 4.2: what came before the handshake must not pass for encrypted.
        self._reader._buffer.clear()  # type: ignore[attr-defined]
        self._reader._maybe_resume_transport()  # type: ignore[attr-defined]
        self._writer.write(replies.START_TLS.text + b"\r\n")
        self.encrypted = True
        transport = await self.loop.start_tls(
            self._writer.transport,
            self,
            context,
            server_side=True,
            ssl_handshake_timeout=_HANDSHAKE_SECONDS,
        )
        self.transport = self._writer._transport = self._reader._transport = transport  # type: ignore[attr-defined]


class _NoHooks:
    def __dir__(self) -> list[str]:
        return []


class _CommandLimits(dict[str, int]):
    """aiosmtpd's own table gains an entry for every word that a client sends."""

    def __missing__(self, command: str) -> int:
        return COMMAND_LIMIT


_NO_HOOKS = _NoHooks()
_COMMAND_LIMITS = _CommandLimits()
