"""Streams of bytes: one that has been begun, and the compressed ones."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_DOVECOT_LZ4 = b"Dovecot-LZ4\r*\x9b\xc5"
_LZ4_CHUNK_LIMIT = 2**20  # Dovecot's own
_PIECE = 2**16


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._current = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._current.readinto(buffer)):
            if (piece := next(self._pieces, None)) is None:
                break
            self._current = io.BytesIO(piece)
        return count


def stream_of(pieces: Iterator[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Pieces(pieces))


def pieces_of(file: IO[bytes], start: bytes = b"") -> Iterator[bytes]:
    """`start` is what has been read of it already."""
    yield start
    while piece := file.read(_PIECE):
        yield piece


def decompressor(start: bytes) -> Callable[[Any], Any] | None:
    openers: dict[bytes, Callable[[Any], Any]] = {
        rb"\x1f\x8b\x08": gzip.open,
        rb"BZh[1-9]1AY&SY": bz2.open,
        rb"\xfd7zXZ\0": lzma.open,
        rb"\x28\xb5\x2f\xfd": zstd.open,
        re.escape(_DOVECOT_LZ4): lambda file: stream_of(_dovecot_lz4(file)),
    }
    return next((opener for magic, opener in openers.items() if re.match(magic, start)), None)


def _dovecot_lz4(file: IO[bytes]) -> Iterator[bytes]:
    """After its mark: the largest size of a chunk, and then each chunk behind its length."""
    import cramjam  # seldom needed

    largest = int.from_bytes(file.read(len(_DOVECOT_LZ4) + 4)[-4:])
    chunk = bytearray(min(largest, _LZ4_CHUNK_LIMIT))
    while length := int.from_bytes(file.read(4)):
        block = file.read(min(length, 2 * _LZ4_CHUNK_LIMIT))
        if len(block) != length:
            raise EOFError
        try:
            yield bytes(chunk[: cramjam.lz4.decompress_block_into(block, chunk, len(chunk))])
        except cramjam.DecompressionError:
            raise EOFError from None
