"""Packets: a 4-byte length, a command byte, and data. No I/O."""

import contextlib
import struct
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from mailfilter.upstream.client import parse_ip

SIZE_LIMIT = 2**20  # a piece of the body has at most 64 KB, and Postfix cuts a header at 100 KB

# What the MTA says.
OPTIONS, MACROS, CONNECT, HELO, MAIL, RCPT, DATA = b"O", b"D", b"C", b"H", b"M", b"R", b"T"
HEADER, END_OF_HEADER, BODY, END, UNKNOWN = b"L", b"N", b"B", b"E", b"U"
ABORT, QUIT, NEXT_CLIENT = b"A", b"Q", b"K"

_VERSION = 6
_MAY_ADD_HEADERS, _MAY_CHANGE_HEADERS, _MAY_CHOOSE_MACROS = 0x01, 0x10, 0x100
_NO_UNKNOWN, _NO_DATA, _LEADING_SPACE = 0x100, 0x200, 0x100000
_NO_REPLY = {CONNECT: 0x1000, HELO: 0x2000, HEADER: 0x80, END_OF_HEADER: 0x40000, BODY: 0x80000}
_MACROS_BY_STAGE = {2: b"{auth_authen}"}  # at MAIL


class Malformed(Exception):
    """The text never quotes the packet."""


class Reader:
    def __init__(self) -> None:
        self._held = bytearray()
        self._wanted = 4  # bytes, before it is worth looking at them

    def feed(self, data: bytes) -> list[tuple[bytes, bytes]]:
        """Return the command and data of each packet that is now whole."""
        self._held += data
        if len(self._held) < self._wanted:
            return []
        held, position, packets = bytes(self._held), 0, []
        while (end := position + 4) <= len(held):
            size = int.from_bytes(held[position:end])
            if not 0 < size <= SIZE_LIMIT:
                raise Malformed(
                    "a packet has an impossible length; is that an MTA's milter client?"
                )
            if (end := end + size) > len(held):
                break
            packets.append((held[position + 4 : position + 5], held[position + 5 : end]))
            position = end
        del self._held[:position]
        self._wanted = end - position
        return packets


def packet(command: bytes, data: bytes = b"") -> bytes:
    return (len(data) + 1).to_bytes(4) + command + data


CONTINUE = packet(b"c")


class Terms(NamedTuple):
    """What the two sides have agreed on."""

    answer: bytes
    unanswered: frozenset[bytes]  # the commands that get no reply
    keeps_leading_space: bool  # in the value of a header


@lru_cache(1)  # the MTA makes the same offer on each connection
def agree(offer: bytes) -> Terms:
    """Asking for more than the MTA offers would fail."""
    if len(offer) < 12:
        raise Malformed("its options are cut short")
    version, actions, steps = struct.unpack_from("!III", offer)
    needed = _MAY_ADD_HEADERS | _MAY_CHANGE_HEADERS
    if version < 2 or actions & needed != needed:
        raise Malformed("the MTA does not let a milter change headers")
    actions &= needed | _MAY_CHOOSE_MACROS
    steps &= _NO_UNKNOWN | _NO_DATA | _LEADING_SPACE | sum(_NO_REPLY.values())
    data = struct.pack("!III", min(version, _VERSION), actions, steps)
    if actions & _MAY_CHOOSE_MACROS:
        data += b"".join(b"%b%b\0" % (n.to_bytes(4), m) for n, m in _MACROS_BY_STAGE.items())
    unanswered = frozenset(command for command, flag in _NO_REPLY.items() if steps & flag)
    return Terms(packet(OPTIONS, data), unanswered, bool(steps & _LEADING_SPACE))


def strings(data: bytes, fewest: int = 1) -> list[bytes]:
    *found, rest = data.split(b"\0")
    if rest or len(found) < fewest:
        raise Malformed("a packet lacks a part, or its end")
    return found


def text(data: bytes) -> str:
    return strings(data)[0][:4096].decode(errors="surrogateescape")


def macros(data: bytes) -> dict[bytes, bytes]:
    words = strings(data[1:], fewest=0)
    return {name.strip(b"{}"): value for name, value in zip(words[::2], words[1::2], strict=False)}


def client(data: bytes) -> tuple[IPv4Address | IPv6Address | None, int]:
    """The address and port in a CONNECT packet."""
    _, end_of_name, rest = data.partition(b"\0")
    if not end_of_name or not rest:
        raise Malformed("a CONNECT packet is cut short")
    if rest[:1] in (b"4", b"6"):
        with contextlib.suppress(ValueError):
            address = text(rest[3:]).lower().removeprefix("ipv6:")
            return parse_ip(address), int.from_bytes(rest[1:3])
    return None, 0


def reply(smtp_reply: bytes) -> bytes:
    return packet(b"y", smtp_reply.replace(b"%", b"%%") + b"\0")


def insert_header(name: bytes, value: bytes) -> bytes:
    """Before all others."""
    return packet(b"i", b"%b%b\0%b\0" % (bytes(4), name, value))


def change_header(name: bytes, number: int, value: bytes) -> bytes:
    """`number` counts from 1 among those of that name. An empty value deletes it."""
    return packet(b"m", b"%b%b\0%b\0" % (number.to_bytes(4), name, value))
