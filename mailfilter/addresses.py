"""Mail addresses in the form in which rules, the journal and what we know of people compare."""

import contextlib
import re
from functools import lru_cache

# Bounce address tags: Exim's and IronPort's prvs=, Barracuda's btv1==, and Microsoft's msprvs1=.
_TAGGED = re.compile(r"(?:(?:ms)?prvs1?=[^=]*=|btv1==[^=]*==)(.+)")
_FORWARDED = re.compile(r"(?:.*\+)?srs(?:0|1[=+-][^=]*=[^=]*=)?[=+-][^=]*=[^=]*=([^=]+)=(.+)")


def normal(address: str) -> str:
    """In lower case, without quotes, and with its domain as the DNS has it."""
    address = address.lower().replace('"', "").removesuffix(".")
    if not address.isascii():
        local, at, domain = address.rpartition("@")
        with contextlib.suppress(UnicodeError):
            domain = domain[:253].encode("idna").decode()
        address = f"{local}{at}{domain}".encode(errors="backslashreplace").decode()
    return address


@lru_cache(256)
def mailbox(address: str) -> str:
    """As `normal`; and `ann+lists@` is `ann@`."""
    local, at, domain = normal(address).rpartition("@")
    return f"{local.partition('+')[0] or local}{at}{domain}"


def domain_of(address: str) -> str:
    _, at, domain = normal(address).rpartition("@")
    return domain if at else ""


def inside(sender: str) -> str | None:
    """The address that a bounce tag or a forwarder (SRS) has wrapped in an envelope sender."""
    local, _, domain = normal(sender).rpartition("@")
    if tagged := _TAGGED.fullmatch(local):
        return f"{tagged[1]}@{domain}"
    if forwarded := _FORWARDED.fullmatch(local):
        original = f"{forwarded[2]}@{forwarded[1]}"
        return inside(original) or original
    return None
