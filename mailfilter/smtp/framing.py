"""The framing of DATA (RFC 5321 section 4.5.2), in bulk and in any pieces. No I/O."""

import re

import numpy as np

_END = b"\r\n.\r\n"
_START_OF_END = re.compile(rb"(?:\r|\r?\n(?:\.\r?)?)\Z")
# Clients that end lines with a bare LF stuff their dots after it, and Postfix takes those out.
_STUFFED_AFTER_LF = re.compile(rb"\n(?<!\r\n)\.\.")


class Decoder:
    """Ends only at CRLF.CRLF, takes the stuffed dots out, and turns a bare LF into CRLF."""

    def __init__(self) -> None:
        self._held = b"\r\n"  # the line end of the DATA command
        self._skip = 2
        self.rest: bytes | None = None  # what followed the final dot, once that has come

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        before, after = _around(b"\n", data)
        leading_dots = after.count(b".")
        end = data.find(_END) if leading_dots else -1
        if end >= 0:
            data, self.rest = data[: end + 2], data[end + len(_END) :]
        else:
            undecided = _START_OF_END.search(data, max(len(data) - 4, 0))
            cut = undecided.start() if undecided else len(data)
            data, self._held = data[:cut], data[cut:]
        has_bare_lf = bool(before.strip(b"\r"))
        final_dots = 1 if end >= 0 else 0
        if leading_dots > final_dots:
            data = _STUFFED_AFTER_LF.sub(b"\n.", data) if has_bare_lf else data
            data = b"\r\n".join(data.split(b"\r\n."))
        if has_bare_lf:
            data = data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        if data:
            data, self._skip = data[self._skip :], 0
        return data


def _around(byte: bytes, data: bytes) -> tuple[bytes, bytes]:
    """The neighbours of each such byte; at either end, itself. It spares most mail slow passes."""
    array = np.frombuffer(data, np.uint8)
    (places,) = (array == ord(byte)).nonzero()
    return array.take(places - 1, mode="clip").tobytes(), array.take(
        places + 1, mode="clip"
    ).tobytes()


class Encoder:
    """Stuffs dots. The message must not start with one, and must end with CRLF."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, data: bytes, last: bool) -> bytes:
        data = self._held + data
        before_dots, _ = _around(b".", data)
        if b"\r" in before_dots:  # an MTA that takes a bare CR for a line end could see the end
            for lone_dot in (b"\r.\r", b"\r.\r", b"\r.\n"):  # twice, as they can overlap
                data = data.replace(lone_dot, b"\r\n" + lone_dot[1:])
        if b"\r" in before_dots or b"\n" in before_dots:
            data = b"\n..".join(data.split(b"\n."))
        if last:
            return data + b".\r\n"
        self._held = data[-2:]
        return data[:-2]
