"""What the header of a MIME part says. The `email` module reads it."""

import re
from email.message import Message
from functools import lru_cache
from typing import Any, NamedTuple

from mailfilter.message.decoding import decode, decode_field
from mailfilter.message.header import FIELD_VALUE

FIELD_LIMIT = 1000  # characters of one header value
_PARAMETER_LIMIT = 16  # `email` is quadratic in their number
_MIME_FIELD = re.compile(
    rb"\n(content-(?:type|transfer-encoding|disposition))[ \t]*+:(%b)" % FIELD_VALUE, re.I
)
_CONTENT_ID = re.compile(rb"\ncontent-id[ \t]*+:(%b)" % FIELD_VALUE, re.I)

MimeFields = tuple[tuple[bytes, bytes], ...]


class Description(NamedTuple):
    content_type: str
    charset: str
    encoding: str
    filename: str
    boundary: bytes
    is_attachment: bool
    start: str  # the Content-ID of the related part that is shown, if that is not the first


def mime_fields(header: bytes) -> MimeFields:
    """The first of each, cut to the limits."""
    found: dict[bytes, bytes] = {}
    for name, value in _MIME_FIELD.findall(b"\n" + header):
        if name.lower() not in found:
            parameters = value[:FIELD_LIMIT].replace(b"\n", b"").split(b";")[:_PARAMETER_LIMIT]
            found[name.lower()] = b";".join(parameters).strip()
    return tuple(found.items())


def content_id(header: bytes) -> str:
    found = _CONTENT_ID.search(b"\n" + header)
    return found[1].decode("latin-1").strip("<> \t\n") if found else ""


@lru_cache(256)
def describe(fields: MimeFields) -> Description:
    head = Message()
    for name, value in fields:
        head.set_raw(name.decode(), value.decode("latin-1"))
    found = _parameters(head, "content-disposition") | _parameters(head, "content-type")
    encoding = re.search(r"[\w-]+", head.get("content-transfer-encoding", ""))
    return Description(
        head.get_content_type(),
        found.get("charset", "").lower(),
        encoding[0].lower() if encoding else "",
        decode_field(found.get("filename") or found.get("name", "")),
        found.get("boundary", "").rstrip().encode("latin-1"),
        head.get_content_disposition() == "attachment",
        found.get("start", "").strip("<> "),
    )


def _parameters(head: Message, name: str) -> dict[str, str]:
    """The first value of each, held as Latin-1 like any other header text."""
    try:
        pairs: list[tuple[str, Any]] = head.get_params([], name)
    except (ValueError, TypeError, LookupError):  # malformed RFC 2231 parameters
        return {}
    return {key.lower(): _collapsed(value) for key, value in reversed(pairs[1:])}


def _collapsed(value: str | tuple[str | None, str | None, str]) -> str:
    if isinstance(value, str):
        return value
    text = decode(value[2].encode("latin-1", "replace"), value[0])  # RFC 2231
    return text.encode(errors="replace").decode("latin-1")
