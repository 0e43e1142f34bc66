"""A canonical message as its reader sees it. Never raises, and its work is bounded."""

from dataclasses import dataclass, field
from email.utils import mktime_tz, parseaddr, parsedate_tz
from itertools import islice

from mailfilter.message import mime
from mailfilter.message.canonical import canonical
from mailfilter.message.decoding import decode_field
from mailfilter.message.header import HEADER_LIMIT, end_of_header, split_header
from mailfilter.message.html import Page
from mailfilter.message.parts import FIELD_LIMIT, Description
from mailfilter.message.shown import Shown, filled_parts
from mailfilter.message.tags import untagged

_DESCRIBED_PARTS = 64
_FIELDS_OF_A_NAME = 4


@dataclass(slots=True)
class Mail:
    fields: dict[str, list[str]]  # by lower-case name, undecoded
    parts: list[Description]  # of its body
    attachments: list[Description]
    text: str
    page: Page | None
    limits: set[str]  # those that it ran into
    _decoded: dict[str, str] = field(default_factory=dict)

    def raw(self, name: str) -> str:
        return self.fields.get(name, ("",))[0]

    def header(self, name: str) -> str:
        """8-bit text is taken to have the first charset that a part declares."""
        if name not in self._decoded:
            charset = next((part.charset for part in self.parts if part.charset), "")
            value = decode_field(self.raw(name), charset)
            self._decoded[name] = untagged(value) if name == "subject" else value
        return self._decoded[name]

    def in_brief(self) -> str:
        """Date, sender and subject, by which a person knows it again."""
        words = (
            self.raw("date")[:16],
            parseaddr(self.raw("from"))[1],
            (self.header("subject") or self.text.lstrip())[:70],
        )
        return " | ".join(" ".join(text.split()) for text in words if text)

    @property
    def sent(self) -> float:
        """The time in its Date header, or 0."""
        return time_of(self.raw("date"))


def time_of(date: str) -> float:
    try:
        parts = parsedate_tz(date)
        return float(mktime_tz(parts)) if parts else 0.0
    except (ValueError, OverflowError, IndexError):
        return 0.0


def parse(form: bytes) -> Mail:
    header = form[: end_of_header(form)]
    splitter = mime.split(form)
    shown, limits = Shown(splitter.root), splitter.limits
    if shown.ran_into_limit:
        limits.add("layout")
    if len(header) > HEADER_LIMIT // 2:
        limits.add("header")
    parts: list[Description] = []
    attachments: list[Description] = []
    for part in islice(filled_parts(splitter.root), _DESCRIBED_PARTS):
        if part.is_attached or part.about.filename or (part.kind is None and not part.children):
            attachments.append(part.about)
        elif part.about.content_type != "multipart/mixed":  # it says no more than they do
            parts.append(part.about)
    return Mail(_fields(header), parts, attachments, shown.text, shown.page, limits)


def parse_header(raw: bytes) -> Mail:
    """A message without its body, which would take far longer to read."""
    header, _ = split_header(canonical(raw))
    return parse(header + b"\n")


def _fields(header: bytes) -> dict[str, list[str]]:
    """A canonical header has one field a line. As Latin-1, its 8-bit bytes survive."""
    fields: dict[str, list[str]] = {}
    for line in header.decode("latin-1").split("\n")[:-1]:
        name, _, value = line.partition(": ")
        if len(values := fields.setdefault(name.lower(), [])) < _FIELDS_OF_A_NAME:
            values.append(value[:FIELD_LIMIT])
    return fields
