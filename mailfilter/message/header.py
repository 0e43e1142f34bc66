"""Where a header ends, in a message or MIME part with LF line ends."""

import re

HEADER_LIMIT = 128 * 1024

# Groups are atomic, never possessive: CPython before 3.11.5 matches a possessive group wrongly.
FIELD_VALUE = rb"[^\n]*+(?>(?:\n[ \t][^\n]*+)*)"
# Like Postfix, we allow space before the colon and end the header at the first other odd line.
_HEADER = re.compile(rb"(?>(?:[!-9;-~]++[ \t]*+:" + FIELD_VALUE + rb"(?:\n|\Z))*)")


def end_of_header(data: bytes, start: int = 0, stop: int | None = None) -> int:
    fields = _HEADER.match(data, start, min(start + HEADER_LIMIT, stop or len(data)))
    return fields.end() if fields else start


def split_header(message: bytes) -> tuple[bytes, bytes]:
    """The header fields, and what follows them."""
    end = end_of_header(message)
    return message[:end], message[end:]


def without_envelope(raw: bytes) -> bytes:
    """Drop the byte order mark and the mbox `From ` line that a saved message may start with."""
    raw = raw.removeprefix(b"\xef\xbb\xbf")
    if raw.startswith(b"From ") and not raw[4:80].lstrip(b" \t").startswith(b":"):
        return raw.partition(b"\n")[2]
    return raw


def has_only_cr(raw: bytes) -> bool:
    """As files of the old Mac OS have. Over SMTP, a bare CR ends no line."""
    return raw.find(b"\n", 0, len(raw) - 2) < 0 and raw.find(b"\r", 0, len(raw) - 2) >= 0
