"""What is held and stored of a message of any size: all that reading it needs, and little more.

That is its start as it is, and of the rest only the MIME structure and the text. So an excerpt has
the same identity and features as the whole, and is its own excerpt.
"""

from mailfilter.message.header import without_envelope
from mailfilter.message.mime import Splitter

# Twice what the identity covers: line ends may double that, and our side adds headers.
START_LIMIT = 1280 * 1024
_SLACK = 64 * 1024  # text past each room, since the canonical form may come out a little shorter
_PIECE = 128 * 1024


class Excerpt:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._splitter: Splitter | None = None
        self._unsplit = bytearray()  # the splitter gets few, large pieces
        self._window, self._window_start = bytearray(), 0  # what it has not yet decided on
        self._verbatim = 0  # how much of what it got is in `_kept` anyway

    def add(self, piece: bytes) -> None:
        if self._splitter is None:
            room = START_LIMIT - len(self._kept)
            self._kept += piece[:room]
            if len(piece) <= room:
                return
            self._splitter, piece = Splitter(_SLACK), piece[room:]
            start = without_envelope(bytes(self._kept))
            start = start.removesuffix(b"\r").replace(b"\r\n", b"\n")
            self._verbatim = len(start)
            self._split(start, last=False)
        self._unsplit += piece
        if len(self._unsplit) >= _PIECE:
            held = b"\r" if self._unsplit.endswith(b"\r") else b""
            self._split(self._unsplit.removesuffix(held).replace(b"\r\n", b"\n"), last=False)
            self._unsplit = bytearray(held)

    def finish(self) -> bytes:
        if self._splitter:
            self._split(self._unsplit.replace(b"\r\n", b"\n"), last=True)
        return bytes(self._kept)

    def _split(self, piece: bytes | bytearray, last: bool) -> None:
        assert self._splitter
        self._window += piece
        for start, end in self._splitter.feed(bytes(piece), last):
            first = max(start, self._verbatim) - self._window_start
            self._kept += self._window[first : max(end - self._window_start, first)]
        del self._window[: self._splitter.decided - self._window_start]
        self._window_start = self._splitter.decided


def excerpt_of(raw: bytes) -> bytes:
    if len(raw) <= START_LIMIT:
        return raw
    excerpt = Excerpt()
    excerpt.add(raw)
    return excerpt.finish()
