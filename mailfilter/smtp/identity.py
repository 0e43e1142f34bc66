"""Who the client is, and the three ways to tell the MTA: PROXY v2, XCLIENT and XFORWARD."""

import asyncio
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

from aiosmtpd.proxy_protocol import V2_CMD, V2_SIGNATURE, get_proxy

from mailfilter.config import Network

Ip = IPv4Address | IPv6Address

XCLIENT_ATTRIBUTES = ("NAME", "REVERSE_NAME", "ADDR", "PORT", "PROTO", "HELO")
XFORWARD_ATTRIBUTES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
UNAVAILABLE, TEMPORARILY_UNAVAILABLE = "[UNAVAILABLE]", "[TEMPUNAVAIL]"
LOOKUP_SECONDS = 10
_LABEL = re.compile(r"(?!-)[\w-]{1,63}(?<!-)", re.ASCII)

# Apart from the loop's own threads, so that slow name servers cannot hold up anything else.
_resolver = ThreadPoolExecutor(32, "resolver")


@dataclass(frozen=True, slots=True)
class Endpoint:
    ip: Ip
    port: int


@dataclass(slots=True)
class Client:
    source: Endpoint
    destination: Endpoint
    trusted: bool
    helo: str = ""
    names: tuple[str, str] | None = None  # confirmed and reverse host name, once known


@lru_cache(4096)
def parse_ip(text: str) -> Ip:
    ip = ip_address(text.partition("%")[0])
    return (ip.ipv4_mapped or ip) if isinstance(ip, IPv6Address) else ip


def endpoint(socket_name: tuple[str, int]) -> Endpoint:
    return Endpoint(parse_ip(socket_name[0]), socket_name[1])


def within(ip: Ip, networks: tuple[Network, ...]) -> bool:
    return any(ip in network for network in networks)


def proxy_header(source: Endpoint, destination: Endpoint) -> bytes:
    ips = [source.ip.packed, destination.ip.packed]
    if len(ips[0]) != len(ips[1]):
        ips = [ip if len(ip) == 16 else b"\0" * 10 + b"\xff\xff" + ip for ip in ips]
    addresses = b"".join(ips) + struct.pack("!HH", source.port, destination.port)
    family = 0x11 if len(ips[0]) == 4 else 0x21  # TCP over IPv4, or over IPv6
    return V2_SIGNATURE + struct.pack("!BBH", 0x21, family, len(addresses)) + addresses


async def read_proxy_header(reader: asyncio.StreamReader) -> tuple[Endpoint, Endpoint] | None:
    """Return source and destination; None for a health check. Raises ValueError on a bad one."""
    try:
        header = await get_proxy(_WholeReads(reader))
    except EOFError:
        raise ValueError("no header") from None
    if not header.valid:
        raise ValueError(header.error)
    if header.command == V2_CMD.LOCAL or not isinstance(header.src_addr, IPv4Address | IPv6Address):
        return None
    return (
        endpoint((str(header.src_addr), header.src_port or 0)),
        endpoint((str(header.dst_addr), header.dst_port or 0)),
    )


class _WholeReads:
    """aiosmtpd takes a short read of the signature for a bad header."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    async def read(self, num_bytes: int | None = None) -> bytes:
        return await self.readexactly(num_bytes or 0)

    async def readexactly(self, n: int) -> bytes:
        return await self._reader.readexactly(n)

    async def readuntil(self, until_chars: bytes | None = None) -> bytes:
        return await self._reader.readuntil()


def parse_attributes(text: str, known: tuple[str, ...]) -> dict[str, str]:
    """Read the arguments of XCLIENT or XFORWARD (xtext, RFC 3461). Raises ValueError."""
    found = {}
    for word in text.split() or [""]:
        name, equals, value = word.partition("=")
        if not equals or name.upper() not in known:
            raise ValueError(name)
        found[name.upper()] = re.sub(r"\+([0-9A-F]{2})", lambda m: chr(int(m[1], 16)), value)
    return found


def attribute_ip(value: str) -> Ip:
    return parse_ip(value.upper().removeprefix("IPV6:"))


def attribute_commands(verb: str, attributes: dict[str, str], offered: list[str]) -> list[bytes]:
    """Spell the attributes that the MTA offers, in as few lines of legal length as will do."""
    lines: list[str] = []
    for name, value in attributes.items():
        if name in offered:
            word = f" {name}={re.sub(r'[^!-*,-<>-~]', _escape, value[:255])}"
            if not lines or len(lines[-1] + word) > 500:
                lines.append(verb)
            lines[-1] += word
    return [line.encode() for line in lines]


def _escape(character: re.Match[str]) -> str:
    return f"+{min(ord(character[0]), 255):02X}"


async def xclient_attributes(client: Client) -> dict[str, str]:
    """ADDR comes last: once Postfix has it, it takes no further XCLIENT. HELO follows by EHLO."""
    ip = client.source.ip
    if client.names is None:
        lookup = asyncio.get_running_loop().run_in_executor(_resolver, look_up, ip)
        try:
            client.names = await asyncio.wait_for(lookup, LOOKUP_SECONDS)
        except TimeoutError:
            client.names = TEMPORARILY_UNAVAILABLE, TEMPORARILY_UNAVAILABLE
    return {
        "NAME": client.names[0],
        "REVERSE_NAME": client.names[1],
        "PORT": str(client.source.port),
        "ADDR": f"IPV6:{ip}" if ip.version == 6 else str(ip),
    }


def look_up(ip: Ip) -> tuple[str, str]:
    """Return the name that leads back to the address, and the name that the address claims."""
    reverse = None
    try:
        claimed = socket.getnameinfo((str(ip), 0), socket.NI_NAMEREQD)[0]
        # Postfix refuses an XCLIENT whose name is malformed or numeric, so those count as none.
        labels = claimed.rstrip(".").split(".")
        if all(map(_LABEL.fullmatch, labels)) and not labels[-1].isdigit():
            reverse = ".".join(labels)
            found = socket.getaddrinfo(reverse, None, type=socket.SOCK_STREAM)
            if any(parse_ip(str(entry[4][0])) == ip for entry in found):
                return reverse, reverse
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == socket.EAI_AGAIN:
            return TEMPORARILY_UNAVAILABLE, reverse or TEMPORARILY_UNAVAILABLE
    return UNAVAILABLE, reverse or UNAVAILABLE
