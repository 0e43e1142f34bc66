"""Split a message into its MIME parts, in one pass and in any pieces. Line ends are LF.

`email` would walk each line of each attachment in Python, to any depth. Here only text is kept,
and each kind of it has room of its own, so that none can crowd another out.
"""

from dataclasses import dataclass, field

from mailfilter.message.header import HEADER_LIMIT, end_of_header
from mailfilter.message.parts import Description, MimeFields, content_id, describe, mime_fields

DEPTH_LIMIT = 100
# Bytes as they are encoded. HTML may hold pictures; a preamble counts if no part follows it.
ROOM = {"html": 2**22, "plain": 2**20, "calendar": 2**17, "attached": 2**17, "preamble": 2**17}
# In steps of about two microseconds: enough for 7,000 empty parts, or 1,000 different ones.
_WORK_LIMIT = 30_000
_WORK_OF_PART, _WORK_OF_DESCRIBING, _BYTES_OF_HEADER_PER_STEP = 3, 10, 64
_DELIMITER_LIMIT = 1100  # bytes; a boundary has at most 1,000
_MESSAGE_TYPES = ("message/rfc822", "message/global", "message/partial")
_CALENDAR_TYPES = ("text/calendar", "application/ics", "text/x-vcalendar")


@dataclass(slots=True)
class Part:
    about: Description
    is_attached: bool  # it, or a part that it lies in
    kind: str | None  # of its text, as in ROOM; None if it holds none
    children: list["Part"] = field(default_factory=list)
    content: bytearray = field(default_factory=bytearray)
    is_blank: bool = True
    is_start: bool = False  # its container names it as the one to show (RFC 2387)


class Splitter:
    """`slack` is kept beyond each room. With `whole_messages`, attached mail stays unopened."""

    def __init__(self, slack: int = 0, whole_messages: bool = False) -> None:
        self.root: Part
        self.limits: set[str] = set()  # those that the message ran into
        self._room = {kind: size + slack for kind, size in ROOM.items()}
        self._room["message"] = self._room["html"]  # the largest
        self._whole_messages = whole_messages
        self._open: list[Part] = []  # the containers that we are in, outermost first
        self._depth_of: dict[bytes, int] = {}  # by boundary
        self._current: Part | None = None  # whose content is coming
        self._in_header = True
        self._held = b""
        self.decided = 0  # where, in the message, what is held begins
        self._described: set[MimeFields] = set()
        self._work = 0

    def feed(self, piece: bytes, last: bool) -> list[tuple[int, int]]:
        """Return which stretches of the message have now proved to matter for reading it."""
        data, position = self._held + piece, 0
        matter = []
        while self._work <= _WORK_LIMIT:
            step = self._header if self._in_header else self._body
            position, kept, go_on = step(data, position, last)
            matter += [(self.decided + start, self.decided + end) for start, end in kept]
            if not go_on:
                break
        else:
            self.limits.add("parts")
            position = len(data)
        self._held, self.decided = data[position:], self.decided + position
        return matter

    def _header(self, data: bytes, start: int, last: bool) -> "_Step":
        # A part may have no empty line, and a boundary may look like a field.
        stop = data.find(b"\n--", max(start - 1, 0), start + HEADER_LIMIT) + 1 if self._open else 0
        end = end_of_header(data, start, stop or None)
        if not (last or stop or len(data) - start > HEADER_LIMIT or data.find(b"\n", end) >= 0):
            return start, [], False
        fields = mime_fields(data[start:end])
        self._work += _WORK_OF_PART + (end - start) // _BYTES_OF_HEADER_PER_STEP
        if fields not in self._described:
            self._described.add(fields)
            self._work += _WORK_OF_DESCRIBING * sum(1 + value.count(b";") for _, value in fields)
        self._begin(describe(fields), data[start:end])
        if self._in_header:  # of the message in this part
            end += data.startswith(b"\n", end)
        elif end > start or start:
            end -= data.startswith(b"\n", end - 1)  # a delimiter takes the line end before it
        return end, [(start, end)], True

    def _begin(self, about: Description, header: bytes) -> None:
        parent = self._open[-1] if self._open else None
        attached = parent is not None and (parent.is_attached or about.is_attachment)
        part = Part(about, attached, _kind(about, attached))
        if parent:
            parent.children.append(part)
            part.is_start = bool(parent.about.start) and parent.about.start == content_id(header)
        else:
            self.root = part
        self._current, self._in_header = part, False
        is_message = about.content_type in _MESSAGE_TYPES
        if self._whole_messages and parent and _holds_mail(about, parent):
            part.kind = "message"
        elif len(self._open) >= DEPTH_LIMIT and (is_message or part.kind == "preamble"):
            self.limits.add("depth")
        elif is_message and about.encoding not in ("base64", "quoted-printable"):
            self._open.append(part)
            self._in_header = True
        elif part.kind == "preamble" and about.boundary not in self._depth_of:
            self._depth_of[about.boundary] = len(self._open)
            self._open.append(part)

    def _body(self, data: bytes, start: int, last: bool) -> "_Step":
        position = start
        while self._depth_of and (found := data.find(b"\n--", position)) >= 0:
            position = data.find(b"\n", found + 3, found + _DELIMITER_LIMIT)
            if position < 0 and not last and len(data) < found + _DELIMITER_LIMIT:
                return found, self._take(data, start, found), False
            position = position if position >= 0 else min(found + _DELIMITER_LIMIT, len(data))
            name = data[found + 3 : position].rstrip()
            closing = name not in self._depth_of
            depth = self._depth_of.get(name.removesuffix(b"--") if closing else name)
            self._work += 1
            if depth is not None or self._work > _WORK_LIMIT:
                kept = self._take(data, start, found)
                self._leave(len(self._open) if depth is None else depth + (not closing))
                self._in_header = not closing
                end = min(position + (not closing), len(data))
                return end, [*kept, (found, end)], True
        end = len(data) if last else max(len(data) - 2, start)  # a delimiter may be starting
        return end, self._take(data, start, end), False

    def _leave(self, depth: int) -> None:
        """End the current part, and all containers but the outermost `depth`."""
        for container in self._open[depth:]:
            if container.kind == "preamble":
                del self._depth_of[container.about.boundary]
        del self._open[depth:]
        self._current = None

    def _take(self, data: bytes, start: int, end: int) -> list[tuple[int, int]]:
        part = self._current
        if part is None or start >= end:
            return []
        if part.kind is None:
            # Its first bytes show that it is not empty.
            kept = [(start, min(end, start + 80))] if part.is_blank else []
            part.is_blank = part.is_blank and data[start:end].isspace()
            return kept
        stop = min(end, start + self._room[part.kind])
        if stop < end and part.kind in ("html", "plain"):
            self.limits.add("size")
        self._room[part.kind] -= stop - start
        part.content += memoryview(data)[start:stop]
        part.is_blank = part.is_blank and data[start:end].isspace()
        return [(start, stop)]


# Where to go on, which stretches matter, and whether there is enough data to go on.
_Step = tuple[int, list[tuple[int, int]], bool]


def _holds_mail(about: Description, parent: Part) -> bool:
    return (
        about.content_type in ("message/rfc822", "message/global")
        or about.filename.lower().endswith(".eml")
        or parent.about.content_type == "multipart/digest"  # RFC 2046 section 5.1.5
    )


def _kind(about: Description, attached: bool) -> str | None:
    if about.content_type.startswith("multipart/") and about.boundary:
        return "preamble"
    if about.content_type in _CALENDAR_TYPES:
        return "calendar"
    # A container that will not open is read as text.
    if not about.content_type.startswith(("text/", "multipart/", "message/")):
        return None
    if attached:
        return "attached"
    return "html" if about.content_type == "text/html" else "plain"


def split(message: bytes, whole_messages: bool = False) -> Splitter:
    splitter = Splitter(whole_messages=whole_messages)
    splitter.feed(message, last=True)
    return splitter
