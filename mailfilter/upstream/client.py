"""Who a client is: its address, its host names, and the PROXY header that tells the MTA."""

import asyncio
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from aiosmtpd.proxy_protocol import V2_SIGNATURE

from mailfilter.config import Network

Ip = IPv4Address | IPv6Address

UNAVAILABLE, TEMPORARILY_UNAVAILABLE = "[UNAVAILABLE]", "[TEMPUNAVAIL]"
LOOKUP_SECONDS = 10
_LABEL = re.compile(r"(?!-)[\w-]{1,63}(?<!-)", re.ASCII)
_PROXY_COMMAND, _TCP_OVER_IPV4, _TCP_OVER_IPV6 = 0x21, 0x11, 0x21

# Apart from the loop's own threads, so that slow name servers cannot hold up anything else.
_resolver = ThreadPoolExecutor(32, "resolver")


class Endpoint(NamedTuple):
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
    """Version 2 of HAProxy's protocol."""
    ips = [source.ip.packed, destination.ip.packed]
    if len(ips[0]) != len(ips[1]):
        ips = [ip if len(ip) == 16 else b"\0" * 10 + b"\xff\xff" + ip for ip in ips]
    addresses = b"".join(ips) + struct.pack("!HH", source.port, destination.port)
    family = _TCP_OVER_IPV4 if len(ips[0]) == 4 else _TCP_OVER_IPV6
    return V2_SIGNATURE + struct.pack("!BBH", _PROXY_COMMAND, family, len(addresses)) + addresses


async def host_names(client: Client) -> tuple[str, str]:
    """Return the name that leads back to the address, and the name that the address claims."""
    if client.names is None:
        lookup = asyncio.get_running_loop().run_in_executor(_resolver, _look_up, client.source.ip)
        try:
            client.names = await asyncio.wait_for(lookup, LOOKUP_SECONDS)
        except TimeoutError:
            client.names = TEMPORARILY_UNAVAILABLE, TEMPORARILY_UNAVAILABLE
    return client.names


def _look_up(ip: Ip) -> tuple[str, str]:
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
