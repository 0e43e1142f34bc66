"""Ask the system's name servers. Answers are cached for as long as they say. Calls block."""

import os
import time
from functools import lru_cache
from typing import Any

import dns.exception
import dns.name
import dns.resolver

_SETTINGS = "/etc/resolv.conf"
_CACHED_ANSWERS = 500  # each takes about 5 KB
_SECONDS_PER_SERVER = 0.8  # so that a second server is asked in time
_ANSWER_SIZE = 1232  # bytes; without EDNS, a long key would need a second try over TCP


class NoReply(Exception):
    """The look-up failed or was too slow. That says nothing about the name."""


def records(name: str, kind: str, deadline: float) -> list[Any]:
    """`deadline` is by time.monotonic."""
    try:
        absolute, left = dns.name.from_text(name), deadline - time.monotonic()
    except (dns.exception.DNSException, ValueError):  # such a name cannot exist
        return []
    try:
        resolver = _resolver(os.stat(_SETTINGS).st_mtime_ns)
        return list(resolver.resolve(absolute, kind, lifetime=left, raise_on_no_answer=False))
    except dns.resolver.NXDOMAIN:
        return []
    except (dns.exception.DNSException, OSError):
        raise NoReply from None


def texts(name: str, deadline: float) -> list[bytes]:
    return [b"".join(record.strings) for record in records(name, "TXT", deadline)]


@lru_cache(1)
def _resolver(settings_changed: int) -> dns.resolver.Resolver:
    resolver = dns.resolver.Resolver(_SETTINGS)
    resolver.cache = dns.resolver.LRUCache(_CACHED_ANSWERS)
    resolver.timeout = _SECONDS_PER_SERVER
    resolver.use_edns(0, 0, _ANSWER_SIZE)
    return resolver
