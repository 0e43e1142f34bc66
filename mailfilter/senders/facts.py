"""Facts about people, each known only by a digest, and the file that has those that were taught.

A fact is true at some times: those of the messages that showed it.
"""

import hashlib
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from mmap import mmap
from typing import Literal

from mailfilter.addresses import mailbox
from mailfilter.errors import UserError
from mailfilter.state import State, replace_file

Kind = Literal[
    "accepted",  # recipient, author
    "ham",  # recipient, author: judged or taught so
    "junked",  # recipient, author
    "written to",  # address
    "sent",  # address or @domain, message id
    "rule",  # its number and when it was made: it applied
]
ANYONE = "*@"  # as the recipient

FORMAT = 1
_HEAD = struct.Struct("<4sIQ")  # mark, format, checksum; then all keys, and then all times
_MARK = b"MFPP"


def key(kind: Kind, who: str, detail: str = "") -> int:
    if kind != "sent":
        detail = mailbox(detail)
    text = f"{kind}\n{mailbox(who)}\n{detail}".encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)


def pack(facts: Iterable[tuple[int, int]]) -> bytes:
    """Of keys and times."""
    ordered = sorted(facts)
    numbers = [*(key for key, _ in ordered), *(time for _, time in ordered)]
    body = struct.pack(f"<{len(numbers)}q", *numbers)
    return _HEAD.pack(_MARK, FORMAT, zlib.crc32(body)) + body


class TaughtFacts:
    def __init__(self, packed: bytes | mmap) -> None:
        numbers = memoryview(packed)[_HEAD.size :].cast("q")
        self._keys, self._times = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]

    def __bool__(self) -> bool:
        return bool(self._keys)

    def times(self, key: int) -> list[int]:
        """In rising order."""
        return self._times[bisect_left(self._keys, key) : bisect_right(self._keys, key)].tolist()


def read_published(state: State) -> bytes:
    try:
        packed = state.people.read_bytes()
    except FileNotFoundError:
        return pack([])
    if packed[: _HEAD.size] != _HEAD.pack(_MARK, FORMAT, zlib.crc32(packed[_HEAD.size :])):
        raise UserError(f"{state.people} is damaged, not fully copied, or of another release")
    return packed


def is_published(state: State, packed: bytes) -> bool:
    try:
        return read_published(state) == packed
    except UserError:
        return False


def publish(state: State, packed: bytes) -> None:
    """Call with the training lock held."""
    if not is_published(state, packed):
        with state.as_owner():
            replace_file(state.people, packed)
