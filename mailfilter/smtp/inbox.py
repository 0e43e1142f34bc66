"""What a client has sent and we have not yet read.

It stands in for the StreamReader of aiosmtpd, which can neither take bytes back after DATA nor
forget them at STARTTLS.
"""

import asyncio

COMMAND_LIMIT = 4096
_PIECE = 128 * 1024  # the most that is handed out at once; with more waiting, the client waits


class Inbox:
    def __init__(self) -> None:
        self.transport: asyncio.Transport | None = None
        self._data = bytearray()
        self._ended = self._paused = False
        self._waiter: asyncio.Future[None] | None = None

    def feed(self, data: bytes) -> None:
        self._data += data
        if len(self._data) > _PIECE and self.transport and not self._paused:
            self._paused = True
            self.transport.pause_reading()
        self._wake()

    def end(self) -> None:
        """Once all is read, reading raises EOFError."""
        self._ended = True
        self._wake()

    def unread(self, data: bytes) -> None:
        self._data[:0] = data

    def clear(self) -> None:
        self._data = bytearray()
        self._resume()

    async def read_piece(self) -> bytes:
        if not self._data:
            await self._more()
        return self._take(_PIECE)

    async def readuntil(self, until_chars: bytes | None = None) -> bytes:
        """A line. Of one that is too long, enough is kept to show that."""
        while (end := self._data.find(b"\n")) < 0:
            if len(self._data) > 2 * COMMAND_LIMIT:
                self._data[COMMAND_LIMIT:] = b"..."
            await self._more()
        return self._take(end + 1)

    async def readexactly(self, n: int) -> bytes:
        while len(self._data) < n:
            await self._more()
        return self._take(n)

    async def read(self, num_bytes: int | None = None) -> bytes:
        """For aiosmtpd's reader of PROXY headers, which takes a short read for a bad header."""
        return await self.readexactly(num_bytes or 0)

    def _take(self, count: int) -> bytes:
        taken = bytes(memoryview(self._data)[:count])
        del self._data[:count]
        return taken

    async def _more(self) -> None:
        if self._ended:
            raise EOFError
        self._resume()
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter
        if not self._data:
            raise EOFError

    def _resume(self) -> None:
        if self._paused and self.transport and not self.transport.is_closing():
            self._paused = False
            self.transport.resume_reading()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
