"""One connection to the MTA: send a line, await the reply. Any failure is an UpstreamError."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager

from mailfilter.deadline import Deadline
from mailfilter.upstream.reply import Reply

_REPLY = re.compile(rb"(?>(?:[2-5]\d\d-[^\n]*\n)*)[2-5]\d\d(?: [^\n]*|\r?)\n")
_REPLY_SO_FAR = re.compile(rb"(?>(?:[2-5]\d\d-[^\n]*\n)*)[^\n]*")
_REPLY_LIMIT = 64 * 1024
_MESSAGES = 1000
_RESETS = 5  # MTAs take RSET for a useless command, and slow down or end a session with many


class UpstreamError(Exception):
    """The MTA could not be reached, greeted or heard. The client gets a 4xx; the log gets this."""


class Closed(UpstreamError):
    """The MTA hung up."""


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.extensions: dict[str, list[str]] = {}
        self.helo = ""  # the name that we gave
        self.name = ""  # the name that the MTA gave
        self.greeting = b""
        self.in_own_name = False  # the MTA has been told of no client
        self.messages_left, self.resets_left = _MESSAGES, _RESETS
        self.closed = False
        self.idleness = Deadline(self.quit)  # for whoever keeps it for later
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport
        self._deadline = Deadline(self._give_up)
        self._buffer = b""
        self._reply: asyncio.Future[Reply] = self._loop.create_future()  # first, the greeting
        self._writable: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]  # uvloop's is no subclass

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if self._reply.done():  # unasked for, so a farewell
            self.abort()
        elif found := _REPLY.match(self._buffer):
            self._reply.set_result(Reply(b"\r\n".join(found[0].splitlines())))
            if len(self._buffer) > found.end():
                self.abort()
            self._buffer = b""
        elif len(self._buffer) > _REPLY_LIMIT or not _REPLY_SO_FAR.fullmatch(self._buffer):
            self.abort(UpstreamError("its reply is not SMTP"))

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort()

    def pause_writing(self) -> None:
        self._writable = self._loop.create_future()

    def resume_writing(self) -> None:
        if self._writable and not self._writable.done():
            self._writable.set_result(None)

    @property
    def transport(self) -> asyncio.Transport:
        return self._transport

    @property
    def reusable(self) -> bool:
        return not self.closed and self.messages_left > 0

    def retire(self) -> None:
        """It may finish its transaction, and is then not reused."""
        self.messages_left = 0

    @contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.quit()
            raise

    async def reply(self, seconds: float) -> Reply:
        self._deadline.set(seconds)
        try:
            return await self._reply
        except asyncio.CancelledError:
            self.abort()  # the late reply would be taken for the next one
            raise
        finally:
            self._deadline.lift()

    async def ask(self, line: bytes, seconds: float, end: bytes = b"\r\n") -> Reply:
        self._write(line + end)
        self._reply = self._loop.create_future()
        return await self.reply(seconds)

    async def send(self, data: bytes, seconds: float) -> None:
        self._write(data)
        if self._writable and not self._writable.done():
            await asyncio.wait([self._writable], timeout=seconds)
            if not self._writable.done():
                self.abort()
                raise UpstreamError(f"it read nothing for {seconds} s")

    def quit(self) -> None:
        """Not for the middle of a message: there, `abort` is what makes the MTA discard it."""
        if not self.closed:
            self._end()
            if not self._transport.is_closing():
                self._transport.write(b"QUIT\r\n")
            self._transport.close()

    def abort(self, error: UpstreamError | None = None) -> None:
        self._end()
        self._transport.abort()
        self.resume_writing()
        if not self._reply.done():
            self._reply.set_exception(error or Closed("it closed the connection"))
            self._reply.exception()  # nobody may be waiting

    def _end(self) -> None:
        self.closed = True
        self._deadline.cancel()
        self.idleness.cancel()

    def _write(self, data: bytes) -> None:
        if self.closed or self._transport.is_closing():
            raise Closed("it closed the connection")
        self._transport.write(data)

    def _give_up(self) -> None:
        self.abort(UpstreamError("it did not reply in time"))
