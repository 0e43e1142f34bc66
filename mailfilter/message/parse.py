"""A canonical message as a reader would see it. Never raises, and its work is bounded.

The `email` module reads every header, parameter and transfer encoding. Only the search for
boundaries is ours: `email` would walk each line of each attachment in Python, to any depth.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from email.parser import HeaderParser

from mailfilter.message.canonical import split_header
from mailfilter.message.decoding import decode, decode_field
from mailfilter.message.html import Page, read_html

PART_LIMIT = 64
DEPTH_LIMIT = 12
FIELD_LIMIT = 1000  # characters of one header value
HEADER_LINE_LIMIT = 300
TEXT_LIMIT = 200_000  # bytes of all plain text parts, and of all HTML parts

_MIME_FIELD = re.compile(
    rb"\n(content-(?:type|transfer-encoding|disposition))[ \t]*+:([^\n]*+(?:\n[ \t][^\n]*+)*+)",
    re.I,
)
_PARAMETER_ERRORS = (ValueError, TypeError, LookupError)  # from malformed RFC 2231 parameters


@dataclass(frozen=True, slots=True)
class Part:
    content_type: str
    charset: str
    encoding: str
    filename: str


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
    def text(self) -> str:
        """What a mail client shows: the HTML alternative where there is one."""
        return self.page.text if self.page and self.page.text.strip() else self.plain


def parse(form: bytes) -> Mail:
    header, body = split_header(form)
    mail = Mail()
    lines = header.split(b"\n", HEADER_LINE_LIMIT)[:HEADER_LINE_LIMIT]
    for name, value in HeaderParser().parsestr(b"\n".join(lines).decode("latin-1")).raw_items():
        mail.fields.setdefault(name.lower(), []).append(value[:FIELD_LIMIT].replace("\n", ""))
    texts: dict[str, list[str]] = {"plain": [], "html": []}
    room = dict.fromkeys(texts, TEXT_LIMIT)
    for _, (head, content) in zip(range(PART_LIMIT), _walk(header, body, 0), strict=False):
        part = _describe(head)
        mail.parts.append(part)
        mail.charset = mail.charset or part.charset
        kind = "html" if part.content_type == "text/html" else "plain"
        if (
            content
            and room[kind] > 0
            and part.content_type.startswith(("text/", "multipart/", "message/"))
        ):
            content = content[: room[kind]]
            room[kind] -= len(content)
            texts[kind].append(decode(_payload(head, content), part.charset))
    mail.plain = "\n".join(texts["plain"])
    if texts["html"]:
        mail.page = read_html("\n".join(texts["html"]))
    return mail


def _walk(header: bytes, body: bytes, depth: int) -> Iterator[tuple[Message, bytes]]:
    """Yield each part with its content; a container that could be opened has none."""
    head = Message()
    for name, value in _MIME_FIELD.findall(b"\n" + header)[:6]:
        # As Latin-1, 8-bit bytes survive without `email` wrapping the value in a Header.
        head.set_raw(
            name.decode(), value[:FIELD_LIMIT].replace(b"\n", b"").strip().decode("latin-1")
        )
    body = body.removeprefix(b"\n")
    children = _children(head, body) if depth < DEPTH_LIMIT else []
    yield head, b"" if children else body
    for child in children:
        yield from _walk(*split_header(child), depth + 1)


def _children(head: Message, body: bytes) -> list[bytes]:
    content_type = head.get_content_type()
    if content_type in ("message/rfc822", "message/global", "message/partial"):
        return [_payload(head, body).lstrip(b"\n")]
    boundary = _parameter(head, "boundary") if content_type.startswith("multipart/") else ""
    if not boundary:
        return []
    pieces = (b"\n" + body).split(
        b"\n--" + boundary.rstrip().encode("latin-1", "replace"), 4 * PART_LIMIT
    )
    children: list[list[bytes]] = []
    for piece in pieces[1:]:
        rest, _, content = piece.partition(b"\n")
        if rest.rstrip() == b"--" and children:
            break
        if not rest.strip():
            children.append([content])
        elif children:  # a longer boundary that starts like this one
            children[-1] += (b"\n--", boundary.encode("latin-1", "replace"), piece)
    return [b"".join(child) for child in children]


def _parameter(head: Message, name: str, header: str = "content-type") -> str:
    try:
        value = head.get_param(name, "", header)
    except _PARAMETER_ERRORS:
        return ""
    if isinstance(value, tuple):  # RFC 2231
        return decode(value[2].encode("latin-1", "replace"), value[0])
    return decode_field(value) if name.endswith("name") else value


def _describe(head: Message) -> Part:
    content_type = head.get_content_type()
    leaf = not content_type.startswith("multipart/")
    return Part(
        content_type,
        _parameter(head, "charset").lower() if leaf else "",
        head.get("content-transfer-encoding", "").lower(),
        (leaf and (_parameter(head, "filename", "content-disposition") or _parameter(head, "name")))
        or "",
    )


def _payload(head: Message, content: bytes) -> bytes:
    encoding = head.get("content-transfer-encoding", "").lower()
    if encoding not in ("base64", "quoted-printable"):
        return content
    if encoding == "base64":
        # One stray character, or our own cut, would make `email` give up on the whole part.
        content = content.translate(None, _NOT_BASE64).partition(b"=")[0]
        content = content[: len(content) - (len(content) % 4 == 1)]
    head.set_payload(content.decode("ascii", "surrogateescape"))
    decoded = head.get_payload(decode=True)
    return decoded if isinstance(decoded, bytes) else content


_NOT_BASE64 = bytes(b for b in range(256) if not (bytes([b]).isalnum() or b in b"+/="))
