"""Whose a host name is."""

from functools import lru_cache
from itertools import chain

from publicsuffixlist import PSLFILE, PublicSuffixList

# Each name under these is another customer's, and the Public Suffix List does not say so.
_UNLISTED_SUFFIXES = ("onmicrosoft.com", "mail.onmicrosoft.com")
with open(PSLFILE, encoding="utf-8") as _lines:  # one at a time, or they would stay in memory
    _SUFFIXES = PublicSuffixList(chain(_lines, _UNLISTED_SUFFIXES))


@lru_cache(1024)
def registered_domain(host: str) -> str:
    """The part of a host name that its owner registered or was given."""
    host = host.lower().strip(".")
    return _SUFFIXES.privatesuffix(host) or host
