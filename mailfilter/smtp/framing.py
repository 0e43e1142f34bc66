"""The framing of DATA (RFC 5321 section 4.5.2), in bulk and in any pieces. No I/O."""

import re

_END = b"\r\n.\r\n"
_START_OF_END = re.compile(rb"(?:\r|\r?\n(?:\.\r?)?)\Z")
# Clients that end lines with a bare LF stuff their dots after it, and Postfix takes those out.
_STUFFED_AFTER_LF = re.compile(rb"\n(?<!\r\n)\.\.")
_BARE_LF = re.compile(rb"\n(?<!\r\n)")
# Most mail has nothing to mend, and one search for these spares it the slow passes.
_DOT_OR_BARE_LF = re.compile(rb"\n(?:\.|(?<!\r\n))")
_LEADING_DOT = re.compile(rb"\.(?<=[\r\n]\.)")


class Decoder:
    """Ends only at CRLF.CRLF, takes the stuffed dots out, and turns a bare LF into CRLF."""

    def __init__(self) -> None:
        self._held = b"\r\n"  # the line end of the DATA command
        self._skip = 2
        self.rest: bytes | None = None  # what followed the final dot, once that has come

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        first = _DOT_OR_BARE_LF.search(data)
        end = data.find(_END, max(first.start() - 1, 0)) if first else -1
        if end >= 0:
            data, self.rest = data[: end + 2], data[end + len(_END) :]
        else:
            undecided = _START_OF_END.search(data, max(len(data) - 4, 0))
            cut = undecided.start() if undecided else len(data)
            data, self._held = data[:cut], data[cut:]
        if first and (end < 0 or first.start() < end):
            data = _mended(data)
        if data:
            data, self._skip = data[self._skip :], 0
        return data


def _mended(data: bytes) -> bytes:
    if not _BARE_LF.search(data):
        return b"\r\n".join(data.split(b"\r\n."))
    data = b"\r\n".join(_STUFFED_AFTER_LF.sub(b"\n.", data).split(b"\r\n."))
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


class Encoder:
    """Stuffs dots. The message must not start with one, and must end with CRLF."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, data: bytes, last: bool) -> bytes:
        data = self._held + data
        if _LEADING_DOT.search(data):
            if b"\r." in data:  # an MTA that takes a bare CR for a line end could see the end
                for lone_dot in (b"\r.\r", b"\r.\r", b"\r.\n"):  # twice, as they can overlap
                    data = data.replace(lone_dot, b"\r\n" + lone_dot[1:])
            data = b"\n..".join(data.split(b"\n."))
        if last:
            return data + b".\r\n"
        self._held = data[-2:]
        return data[:-2]
