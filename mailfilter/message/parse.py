"""A canonical message as a reader would see it. Never raises, and its work is bounded.

The `email` module reads every header, parameter and transfer encoding. Only the search for
boundaries is ours: `email` would walk each line of each attachment in Python, to any depth.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from email.parser import HeaderParser
from email.utils import mktime_tz, parsedate_tz
from itertools import islice
from typing import Any

from mailfilter.message.canonical import FIELD_VALUE, split_header
from mailfilter.message.decoding import decode, decode_field
from mailfilter.message.html import Page, read_html

PART_LIMIT = 64
DEPTH_LIMIT = 12
FIELD_LIMIT = 1000  # characters of one header value
FIELD_COUNT_LIMIT = 100
PARAMETER_LIMIT = 16  # `email` is quadratic in their number
TEXT_LIMIT = 160 * 1024  # bytes of all plain text parts, and of all HTML parts

_MIME_FIELD = re.compile(
    rb"\n(content-(?:type|transfer-encoding|disposition))[ \t]*+:(%b)" % FIELD_VALUE, re.I
)
_TEXT_TYPES = ("text/", "multipart/", "message/")  # a container that will not open is read as text
_NOT_BASE64 = bytes(b for b in range(256) if not (bytes([b]).isalnum() or b in b"+/="))


@dataclass(frozen=True, slots=True)
class Part:
    content_type: str
    charset: str
    encoding: str
    filename: str
    boundary: bytes


@dataclass(slots=True)
class Mail:
    fields: dict[str, list[str]] = field(default_factory=dict)  # by lower-case name, undecoded
    parts: list[Part] = field(default_factory=list)
    plain: str = ""
    page: Page | None = None
    charset: str = ""  # the first that a part declares; 8-bit header values are assumed to share it
    _decoded: dict[str, str] = field(default_factory=dict)

    def raw(self, name: str) -> str:
        return self.fields.get(name, ("",))[0]

    def header(self, name: str) -> str:
        if name not in self._decoded:
            self._decoded[name] = decode_field(self.raw(name), self.charset)
        return self._decoded[name]

    @property
    def sent(self) -> float:
        """The time in its Date header, or 0."""
        try:
            parts = parsedate_tz(self.raw("date"))
            return float(mktime_tz(parts)) if parts else 0.0
        except (ValueError, OverflowError, IndexError):
            return 0.0

    @property
    def text(self) -> str:
        """What a mail client shows: the HTML alternative where there is one."""
        return self.page.text if self.page and self.page.text.strip() else self.plain


def parse(form: bytes) -> Mail:
    header, body = split_header(form)
    mail = Mail()
    lines = header.split(b"\n", FIELD_COUNT_LIMIT)[:FIELD_COUNT_LIMIT]
    # As Latin-1, 8-bit bytes survive without `email` wrapping the value in a Header.
    for name, value in HeaderParser().parsestr(b"\n".join(lines).decode("latin-1")).raw_items():
        mail.fields.setdefault(name.lower(), []).append(value[:FIELD_LIMIT])
    texts: dict[str, list[str]] = {"plain": [], "html": []}
    room = dict.fromkeys(texts, TEXT_LIMIT)
    for part, content in islice(_walk(header, body, 0), PART_LIMIT):
        mail.parts.append(part)
        mail.charset = mail.charset or part.charset
        kind = "html" if part.content_type == "text/html" else "plain"
        if (content := content[: room[kind]]) and part.content_type.startswith(_TEXT_TYPES):
            room[kind] -= len(content)
            texts[kind].append(decode(_payload(part, content), part.charset))
    mail.plain = "\n".join(texts["plain"])
    if texts["html"]:
        mail.page = read_html("\n".join(texts["html"]))
    return mail


def _walk(header: bytes, body: bytes, depth: int) -> Iterator[tuple[Part, bytes]]:
    """Yield each part with its content; a container that could be opened has none."""
    part, body = _describe(header), body.removeprefix(b"\n")
    children = _children(part, body) if depth < DEPTH_LIMIT else []
    yield part, b"" if children else body
    for child in children:
        yield from _walk(*split_header(child), depth + 1)


def _describe(header: bytes) -> Part:
    head = Message()
    for name, value in _MIME_FIELD.findall(b"\n" + header)[:6]:
        parameters = value[:FIELD_LIMIT].replace(b"\n", b"").split(b";")[:PARAMETER_LIMIT]
        head.set_raw(name.decode(), b";".join(parameters).strip().decode("latin-1"))
    found = _parameters(head, "content-disposition") | _parameters(head, "content-type")
    return Part(
        head.get_content_type(),
        found.get("charset", "").lower(),
        head.get("content-transfer-encoding", "").lower(),
        decode_field(found.get("filename") or found.get("name", "")),
        found.get("boundary", "").rstrip().encode("latin-1"),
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


def _children(part: Part, body: bytes) -> list[bytes]:
    if part.content_type in ("message/rfc822", "message/global", "message/partial"):
        return [_payload(part, body[:TEXT_LIMIT]).lstrip(b"\n")]
    if not part.boundary or not part.content_type.startswith("multipart/"):
        return []
    delimiter = b"\n--" + part.boundary
    children: list[list[bytes]] = []
    for piece in (b"\n" + body).split(delimiter, 4 * PART_LIMIT)[1:]:
        rest, _, content = piece.partition(b"\n")
        if rest.rstrip() == b"--" and children:
            break
        if not rest.strip():
            children.append([content])
        elif children:  # a longer boundary that starts like this one
            children[-1] += (delimiter, piece)
    return [b"".join(child) for child in children]


def _payload(part: Part, content: bytes) -> bytes:
    if part.encoding not in ("base64", "quoted-printable"):
        return content
    if part.encoding == "base64":
        # One stray character, or our own cut, would make `email` give up on the whole part.
        content = content.translate(None, _NOT_BASE64).partition(b"=")[0]
        content = content[: len(content) - (len(content) % 4 == 1)]
    encoded = Message()
    encoded["Content-Transfer-Encoding"] = part.encoding
    encoded.set_payload(content)
    decoded = encoded.get_payload(decode=True)
    return decoded if isinstance(decoded, bytes) else content
