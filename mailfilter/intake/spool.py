"""A message while it waits for its decision: the start in memory, and the rest in a nameless file.

The disk is used from other threads, so a slow one holds up only large messages. The file goes
when nothing refers to the spool any more.
"""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Iterator
from typing import IO

from mailfilter.message.excerpt import START_LIMIT

_PIECE = 512 * 1024


class Spool:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._written = 0
        self._recent = bytearray()  # what follows the file's content

    async def add(self, data: bytes) -> bool:
        """Return False if no more can be added, as when the disk is full. Nothing is lost."""
        self._recent += data
        if len(self._recent) > (_PIECE if self._file else START_LIMIT):
            piece = bytes(self._recent)
            try:
                await asyncio.to_thread(self._write, piece)
            except OSError:
                return False
            self._written += len(piece)
            self._recent.clear()
        return True

    def _write(self, piece: bytes) -> None:
        file = self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        if file.write(piece) != len(piece):
            raise OSError("the disk is full")

    def older_pieces(self) -> Iterator[Awaitable[bytes]]:
        """All but `recent`. Awaiting one raises OSError."""
        for start in range(0, self._written, _PIECE):
            yield asyncio.to_thread(self._read, start)

    def _read(self, start: int) -> bytes:
        file, size = self._file, min(_PIECE, self._written - start)
        piece = os.pread(file.fileno(), size, start) if file else b""
        if len(piece) != size:
            raise OSError("the file has been cut short")
        return piece

    @property
    def recent(self) -> bytes:
        return bytes(self._recent)

    @property
    def size(self) -> int:
        return self._written + len(self._recent)

    def pieces(self) -> Iterator[bytes]:
        """All of it, for another thread: this blocks. Raises OSError."""
        for start in range(0, self._written, _PIECE):
            yield self._read(start)
        yield self.recent
