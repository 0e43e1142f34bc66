"""Our three headers: write them, and remove forged copies from a message as it streams by."""

import re

OUR_FIELDS = (b"x-spam-probability", b"x-spam-verdict", b"x-spam-flag")

# After a CRLF, or after a bare CR, which some mail clients take for a line end. A name followed
# by endless space counts as forged, so that the look-ahead is bounded.
_FORGED_BUT_FOR = (
    rb"\r(?:\n\r?)?%%b(?:%(ours)b)(?:%(space)b{0,63}:|%(space)b{64})"
    rb"(?>(?:[^\r]++|\r(?!\n)|\r\n(?=[ \t]))*)"
    % {
        b"ours": b"|".join(OUR_FIELDS),
        b"space": rb"(?:[ \t]|\r(?=[^\n]))",  # Postfix makes a space of a bare CR, then drops it
    }
)
_FORGED = re.compile(_FORGED_BUT_FOR % b"", re.IGNORECASE)
# A sender's own "NO" hides no "YES" of ours. If it is signed, taking it out could get good mail
# refused under DMARC.
_FORGED_BUT_NO = re.compile(
    _FORGED_BUT_FOR % rb"(?!(?<=\n)x-spam-flag: no(?:\r\n(?![ \t])|\Z))", re.IGNORECASE
)
_AMONG_SIGNED_FIELDS = re.compile(rb"[=:]\s{0,40}(?<!\n)x-spam-flag[ \t]{0,20}[:;\r]")
_NOTHING = re.compile(rb"\A(?!)")
_UNDECIDED = 96  # longer than any beginning of a forged field
_INDENTED = re.compile(rb"\r\n(?:[ \t\v\f]|\r[^\n])")


def stamp(probability: float, verdict: str, **details: str | None) -> bytes:
    lines = f"X-Spam-Probability: {probability:.4f}\r\nX-Spam-Verdict: {_listed(verdict, details)}"
    if verdict == "spam":
        lines += "X-Spam-Flag: YES\r\n"
    return lines.encode()


def observation(action: str, **details: str | None) -> bytes:
    """In place of the stamp, beside another filter whose headers have the same names."""
    return f"X-Mailfilter-Observed: {_listed(action, details)}".encode()


def _listed(first: str, details: dict[str, str | None]) -> str:
    pairs = (f"{name}={value}" for name, value in details.items() if value)
    return "; ".join([first, *pairs]) + "\r\n"


def names_our_flag(lower: bytes) -> bool:
    """As a DKIM signature lists the fields that it covers. Line ends are CRLF."""
    return b"x-spam-flag" in lower and bool(_AMONG_SIGNED_FIELDS.search(lower))


class ForgeryFilter:
    """Takes a message with CRLF line ends in any pieces, and gives it back ready to be stamped.

    It reads up to the first empty line, past odd lines that would stop a header parser.
    """

    def __init__(self, keep_forged: bool = False) -> None:
        self._forged = _NOTHING if keep_forged else _FORGED
        self._held = b"\r\n"  # stands for the line end of our own last header
        self._started = False
        self._in_header = True
        self._has_signature = False

    def feed(self, data: bytes, last: bool) -> bytes:
        if not self._in_header:
            return data
        header, gap, body = (self._held + data).partition(b"\r\n\r\n")
        self._look_for_signed_flag(header.lower() + gap)
        if gap or last:
            self._in_header = False
            return self._begin(self._forged.sub(b"", header) + gap + body)
        kept, self._held = self._settled(header)
        if not self._started and len(kept) < 4:
            self._held = kept + self._held
            return b""
        return self._begin(kept)

    def _look_for_signed_flag(self, header: bytes) -> None:
        self._has_signature |= b"\ndkim-signature:" in header
        if self._has_signature and self._forged is _FORGED and names_our_flag(header):
            self._forged = _FORGED_BUT_NO

    def _settled(self, header: bytes) -> tuple[bytes, bytes]:
        """Split into what can go out, and what the next piece may still change."""
        *kept, tail = self._forged.split(header)
        if kept and tail in (b"", b"\r\n"):  # the forged field may go on: a stub stands for it
            if not tail and header.endswith(b"\r"):  # half of its line end
                tail = b"\r"
            return b"".join(kept), b"\r\nX-Spam-Flag:" + tail
        cut = max(len(tail) - _UNDECIDED, 0)
        return b"".join(kept) + tail[:cut], tail[cut:]

    def _begin(self, message: bytes) -> bytes:
        if self._started:
            return message
        self._started = True
        # An indented first line would continue our header, so it gets an empty line before it.
        return message if _INDENTED.match(message) else message[2:]
