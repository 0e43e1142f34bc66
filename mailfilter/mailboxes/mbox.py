"""Split an mbox of any dialect into messages, streaming, in memory that does not grow with it.

A separator is a `From ` line that has a date or is Thunderbird's `From -`, with a header line
after it; an odd date or none will do before a field that messages start with. That tells it from
an unquoted "From 9:00 to 5:00". A Content-Length that leads exactly to a separator, or to the end,
overrules any that it spans.
"""

import re
import time
from collections.abc import Callable, Iterator

from mailfilter.message.excerpt import START_LIMIT, Excerpt
from mailfilter.message.header import HEADER_LIMIT, split_header

_FIELD = rb"[!-9;-~]{1,100}[ \t]{0,20}:"
_USUAL_FIELD = (
    rb"(?i:Return-Path|Received|Delivered-To|From|To|Date|Subject|Message-ID|MIME-Version|"
    rb"Content-Type|X-[\w-]{1,60}):"
)
_DATED = rb"[^\n]{0,300}? [A-Z][a-z]{2} {1,2}[A-Z][a-z]{2} {1,2}\d\d? {1,2}\d\d?:\d\d[^\n]{0,80}"
_ODD = rb"\S{1,300}(?: [^\n]{0,40}?\d:\d\d:\d\d[^\n]{0,40})?\r?"
_SEPARATOR = re.compile(
    rb"\nFrom (?:(?:-?[ \t]{0,9}\r?|%b)\n(?=>From |%b)|%b\n(?=%b))"
    % (_DATED, _FIELD, _ODD, _USUAL_FIELD)
)
_LONGEST_SEPARATOR = 1024
_HEADER_END = re.compile(rb"\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"\nContent-Length:[ \t]*(\d{1,12})\s", re.IGNORECASE)
_QUOTED_FROM = re.compile(rb"\n>(>*From )")
# Notes of the store that a message came from, which would mislead the next reader.
_STORE_FIELDS = re.compile(
    rb"\n(Content-Length|X-Gmail-Labels|X-Mozilla-Status2?|X-Status|X-IMAP)(?=:)", re.IGNORECASE
)
_CHUNK = 2**20
_SPAN_LIMIT = 64 * 2**20  # the largest Content-Length that is checked


def has_separator(data: bytes) -> bool:
    return bool(_SEPARATOR.search(data))


def split(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Yield what stands before the first `From ` line, then each message or its excerpt."""
    window = _Window(read)
    window.fill(_LONGEST_SEPARATOR)
    if first := re.match(rb"\n(?:\xef\xbb\xbf)?\s*From [^\n]*\n", window.data):
        window.drop(first.end() - 1)
        yield b""
    more = True
    while more:
        message, more = _next_message(window)
        yield _QUOTED_FROM.sub(rb"\n\1", message) if b">From " in message else message


class _Window:
    """The unread part of the stream. It starts at the line end before the next message."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.data = bytearray(b"\n")
        self.at_end = False

    def fill(self, size: int) -> None:
        while len(self.data) < size and not self.at_end:
            chunk = self._read(_CHUNK)
            self.data += chunk
            self.at_end = not chunk

    def drop(self, count: int) -> None:
        del self.data[:count]


def _next_message(window: _Window) -> tuple[bytes, bool]:
    """Return the message at the start of the window, and whether another follows."""
    window.fill(START_LIMIT + _LONGEST_SEPARATOR)
    data = window.data
    found = _SEPARATOR.search(data)
    position = _declared_end(window, found.start() if found else len(data))
    excerpt, begin = Excerpt(), 1
    while not (found := _SEPARATOR.search(data, position)) and not window.at_end:
        settled = len(data) - _LONGEST_SEPARATOR
        excerpt.add(bytes(data[begin:settled]))
        window.drop(settled)
        window.fill(_CHUNK)
        position = begin = 0
    rest = bytes(data[begin : found.start() + 1 if found else len(data)])
    for empty_line in (b"\r\n", b"\n"):  # the one before a separator is the mbox's
        if rest.endswith(b"\n" + empty_line):
            rest = rest.removesuffix(empty_line)
            break
    excerpt.add(rest)
    message = excerpt.finish()
    if found:
        window.drop(found.end() - 1)
    return message, bool(found)


def _declared_end(window: _Window, first_separator: int) -> int:
    """Where to look for the separator: past the body if Content-Length proves true, else 0."""
    gap = _HEADER_END.search(window.data, 0, min(first_separator + 1, HEADER_LIMIT))
    length = gap and _CONTENT_LENGTH.search(window.data, 0, gap.end())
    if not gap or not length or int(length[1]) > _SPAN_LIMIT:
        return 0
    end = gap.end() + int(length[1])
    window.fill(end + _LONGEST_SEPARATOR)
    after = window.data[end : end + 5]
    if end <= len(window.data) and len(after) < 5 and not after.strip():
        return end - 1
    spaces = len(after) - len(after.lstrip(b"\r\n"))
    return end - 1 if _SEPARATOR.match(window.data, end + spaces - 1) else 0


def entry(raw: bytes, sent: time.struct_time) -> bytes:
    """One message as it stands in an mboxrd file."""
    header, body = split_header(raw.replace(b"\r\n", b"\n"))
    # A separator needs a header line after it.
    header = header if re.match(_FIELD, header) else b"X-Exported: yes\n" + (header or b"\n")
    message = _STORE_FIELDS.sub(rb"\nX-Was-\1", b"\n" + header) + body
    message = re.sub(rb"\n(>*From )", rb"\n>\1", message)
    return (
        b"From MAILER-DAEMON " + time.asctime(sent).encode() + message.removesuffix(b"\n") + b"\n\n"
    )
