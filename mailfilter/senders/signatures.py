"""DKIM (RFC 6376), in two steps: the header, and only if that holds, the body.

dkimpy checks the header. For the body it would need the whole message in memory, and time that is
quadratic in a run of spaces; and a check that padding can defeat would let forgeries through.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import dkim

from mailfilter.addresses import domain_of
from mailfilter.message.header import HEADER_LIMIT, split_header
from mailfilter.senders import resolver

_MOST_CHECKED = 5
_FIELD_LIMIT = 8192  # bytes of a signature
_LONG_GAP = re.compile(rb"\s{64}")  # in a signature, it would take dkimpy minutes
_SPACES = re.compile(rb"[ \t]{2,}+|\t")
_UNDECIDED_END = re.compile(rb" ?\r?\Z")


class SignedBody(NamedTuple):
    algorithm: str
    is_relaxed: bool
    digest: bytes


class Signatures:
    """Those of one message whose domain `counts`."""

    def __init__(self, start: bytes, counts: Callable[[str], bool]) -> None:
        self.is_unsure = False  # one of them could not be checked
        self._found: list[tuple[int, dict[bytes, bytes]]] = []
        header, _ = split_header(start[:HEADER_LIMIT].replace(b"\r\n", b"\n"))
        try:
            self._verifier = dkim.DKIM(header + b"\n")
        except (dkim.DKIMException, IndexError):  # an odd line
            return
        fields = [v for name, v in self._verifier.headers if name.lower() == b"dkim-signature"]
        for position, field in enumerate(fields):
            tags = _tags(field)
            if counts(domain_of("@" + tags.get(b"d", b"").decode(errors="replace"))):
                self._found.append((position, tags))

    def __bool__(self) -> bool:
        return bool(self._found)

    def bodies_vouched_for(self, deadline: float) -> set[SignedBody]:
        """What the signatures that hold for the header say of the body."""
        bodies = set()
        for position, tags in self._found[:_MOST_CHECKED]:
            try:
                if self._holds_for_header(position, deadline):
                    is_relaxed = tags.get(b"c", b"").endswith(b"/relaxed")
                    algorithm = tags[b"a"].partition(b"-")[2].decode()
                    bodies.add(SignedBody(algorithm, is_relaxed, base64.b64decode(tags[b"bh"])))
            except resolver.NoReply:
                self.is_unsure = True
            except Exception:  # dkimpy raises errors of many kinds for a malformed one
                continue
        return bodies

    def _holds_for_header(self, position: int, deadline: float) -> bool:
        def key_at(name: bytes, timeout: float) -> bytes | None:
            found = resolver.texts(name.decode(errors="replace"), deadline)
            return next((text for text in found if b"p=" in text), None)

        tags, signed, fields = self._verifier.verify_headerprep(position)
        del tags[b"bh"]  # so that it leaves the body alone
        return b"from" in signed and bool(
            self._verifier.verify_sig(tags, signed, fields[position], key_at)
        )


def _tags(field: bytes) -> dict[bytes, bytes]:
    if len(field) > _FIELD_LIMIT or _LONG_GAP.search(field):
        return {}
    try:
        tags: dict[bytes, bytes] = dkim.util.parse_tag_value(field)
    except dkim.util.InvalidTagValueList:
        return {}
    return tags


def has_body(message: Iterable[bytes], signed: SignedBody) -> bool:
    """The whole body counts: with `l=`, anyone could add to it. Line ends are CRLF."""
    digest = hashlib.new(signed.algorithm)
    for piece in canonical_body(_body_of(message), signed.is_relaxed):
        digest.update(piece)
    return digest.digest() == signed.digest


def _body_of(message: Iterable[bytes]) -> Iterator[bytes]:
    pieces, held = iter(message), b""
    for piece in pieces:
        header, gap, body = (held + piece).partition(b"\r\n\r\n")
        if gap:
            yield body
            yield from pieces
        held = header[-3:]


def canonical_body(body: Iterable[bytes], is_relaxed: bool) -> Iterator[bytes]:
    """RFC 6376 sections 3.4.3 and 3.4.4, piece by piece."""
    held, line_ends, is_empty = b"", 0, True  # line ends count only once more text follows
    for piece in body:
        data = held + piece
        if is_relaxed:
            data = _SPACES.sub(b" ", data).replace(b" \r\n", b"\r\n")
        end = _UNDECIDED_END.search(data, max(len(data) - 2, 0))
        data, held = (data[: end.start()], end[0]) if end else (data, b"")
        ending = data[len(data.rstrip(b"\r\n")) :]
        ending = ending[ending.rfind(b"\r\r") + 1 :]  # a bare CR is text
        if data.endswith(b"\r"):
            ending = b""
        if text := data[: len(data) - len(ending)]:
            yield from _line_ends(line_ends)
            yield text
            line_ends, is_empty = 0, False
        line_ends += len(ending) // 2
    if not (is_empty and is_relaxed):
        yield b"\r\n"


def _line_ends(count: int) -> Iterator[bytes]:
    at_once = 2**16
    return (b"\r\n" * min(at_once, count - done) for done in range(0, count, at_once))
