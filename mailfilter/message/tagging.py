"""Our own subject tag: put it in, and take it out again, so that it counts for nothing.

A site may choose any tag and change it. So X-Spam-Verdict notes how many words we put in.
"""

import base64
import re

from mailfilter.message.decoding import decode_field
from mailfilter.message.header import FIELD_VALUE, HEADER_LIMIT, end_of_header

_SUBJECT = re.compile(rb"(?im)^subject[ \t]*+:(%b)" % FIELD_VALUE)
_NOTE = re.compile(rb"(?im)^x-spam-verdict:[^\n]*(?:\n[ \t][^\n]*)?;\s+tagged=(\d{1,2}|all)\b")
_WHOLE_FIELD = "all"
_LINE_LIMIT = 998  # RFC 5322 section 2.1.1
_LETTERS_IN_A_WORD = 10  # at 4 bytes each, an encoded word stays within its 75


def tagged(start: bytes, tag: str) -> tuple[bytes, str | None]:
    """Return the start of a message with the tag, and the note. None if it has the tag already."""
    gap = (b"\r\n" + start).find(b"\r\n\r\n", 0, HEADER_LIMIT)
    field = _SUBJECT.search(start, 0, gap if gap >= 0 else end_of_header(start))
    if not field:
        return b"Subject: %b\r\n%b" % (_on_the_wire(tag, ""), start), _WHOLE_FIELD
    subject = b" ".join(field[1][: 2 * _LINE_LIMIT].split()).decode("latin-1")
    if tag in decode_field(subject):
        return start, None
    words, rest = _on_the_wire(tag, subject), start[field.start(1) :]
    is_long = len(b"Subject:  ") + len(words) + len(field[1].partition(b"\r")[0]) > _LINE_LIMIT
    space = b"" if rest.startswith((b" ", b"\t", b"\r")) else b" "
    inserted = b" " + words + (b"\r\n" if is_long else b"") + space
    return start[: field.start(1)] + inserted + rest, str(len(words.split()))


def with_note(stamp: bytes, note: str | None) -> bytes:
    if note is None:
        return stamp
    return re.sub(rb"X-Spam-Verdict:[^\r]*", rb"\g<0>; tagged=%b" % note.encode(), stamp)


def _on_the_wire(tag: str, subject: str) -> bytes:
    if tag.isascii():
        return tag.encode()
    if subject.startswith("=?"):  # RFC 2047 section 6.2: space between encoded words is dropped
        tag += " "
    pieces = (tag[at : at + _LETTERS_IN_A_WORD] for at in range(0, len(tag), _LETTERS_IN_A_WORD))
    return b" ".join(b"=?UTF-8?B?%b?=" % base64.b64encode(piece.encode()) for piece in pieces)


def without_our_tag(header: bytes) -> bytes:
    """Of a header with LF line ends."""
    note = _NOTE.search(header) if b"tagged=" in header else None
    field = note and _SUBJECT.search(header)
    if not note or not field:
        return header
    if note[1].decode().lower() == _WHOLE_FIELD:
        return header[: field.start()] + header[field.end() + 1 :]
    rest = b" ".join(field[1].split()[int(note[1]) :])
    return b"%b %b%b" % (header[: field.start(1)], rest, header[field.end() :])
