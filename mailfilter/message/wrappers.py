"""Find the original in what the site's own side wrapped around it.

That is SpamAssassin's report, and a forward by which one of the site's users reports spam. What
came wrapped from outside stays so: a spammer can attach a real notice, and a bounce holds our mail.
"""

import re
from email.utils import getaddresses
from ipaddress import ip_address, ip_network
from typing import Literal, NamedTuple

from mailfilter.message import mime
from mailfilter.message.decoding import undo_transfer_encoding
from mailfilter.message.domains import registered_domain
from mailfilter.message.header import without_envelope
from mailfilter.message.heading import Fields, all_fields
from mailfilter.message.shown import filled_parts

Wrapper = Literal["report", "forward"]

_SIGNS_OF_ATTACHED_MAIL = (b"message/rfc822", b"message/global", b".eml", b"/digest")
_WRAPPING_TYPES = (
    "multipart/mixed",
    "multipart/signed",
    "multipart/alternative",
    "multipart/digest",
)
_FROM_CLAUSE = re.compile(r"from (\S+)(.*?)(?: by |$)")
_ADDRESS = re.compile(r"[\[(](?:ipv6:)?([0-9a-f]*[:.][0-9a-f:.]+)[\])]")
_LOGGED_IN = re.compile(r" by .*with (?:utf8|e)smtps?a\b|\(authenticated sender: ")
_WITHIN_A_HOST = re.compile(r" by .*with (?:[e]?lmtps?a?|local|mapi|spamassassin)\b")
_INSIDE = [
    ip_network(network)
    for network in (
        "127.0.0.0/8",
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "::1/128",
        "fc00::/7",
        "fe80::/10",
    )
]
_ROBOTS = ("", "mailer-daemon", "postmaster")
_MOST_ORIGINALS = 100
_ORIGINAL = b"x-spam-type=original"  # how SpamAssassin marks the part


class Unwrapped(NamedTuple):
    wrapper: Wrapper
    originals: list[bytes]


def unwrap(raw: bytes, is_spam: bool) -> Unwrapped | None:
    """A forward is a report only if it is labelled spam; otherwise it is mail like any other."""
    has_sign = b"essage/" in raw or _ORIGINAL in raw
    start = raw[: 2**15].lower()
    if not has_sign and not any(sign in start for sign in _SIGNS_OF_ATTACHED_MAIL):
        return None
    message = without_envelope(raw).replace(b"\r\n", b"\n")
    root = mime.split(message, whole_messages=True).root
    attached = [part for part in filled_parts(root) if part.kind == "message"]
    if not attached and _ORIGINAL in message:  # with `report_safe 2`, it is attached as text
        attached = root.children[1:]
    originals = [
        undo_transfer_encoding(bytes(part.content), part.about.encoding).lstrip(b"\n")
        for part in attached[:_MOST_ORIGINALS]
    ]
    originals = [without_envelope(original) for original in originals if original]
    if not originals or root.about.content_type not in _WRAPPING_TYPES:
        return None
    fields = _fields(message)
    is_marked = message.count(_ORIGINAL) > originals[0].count(_ORIGINAL)
    if len(originals) == 1 and (is_marked or _is_by_spamassassin(fields)):
        if _is_own_report(fields, _fields(originals[0])):
            return Unwrapped("report", originals)
    elif is_spam and _is_own_forward(fields):
        return Unwrapped("forward", [_without_report(original) for original in originals])
    return None


def _without_report(raw: bytes) -> bytes:
    report = unwrap(raw, is_spam=False)
    return report.originals[0] if report else raw


def _fields(message: bytes) -> Fields:
    return {
        name: [value[:2000].lower() for value in values]
        for name, values in all_fields(message).items()
    }


def _is_by_spamassassin(fields: Fields) -> bool:
    stamped = any(name.startswith("x-spam-") for name in fields)
    return stamped and " with spamassassin" in " ".join(fields.get("received", ()))


def _is_own_report(fields: Fields, original: Fields) -> bool:
    """As a milter, SpamAssassin leaves the header of the original around its report."""
    hops = _from_outside(fields)
    same_header = all(fields.get(name) == original.get(name) for name in ("from", "message-id"))
    return not hops or (same_header and hops <= _from_outside(original))


def _is_own_forward(fields: Fields) -> bool:
    senders = [address for _, address in getaddresses(fields.get("from", []))]
    recipients = getaddresses(fields.get("to", []) + fields.get("delivered-to", []))
    is_automatic = "<>" in fields.get("return-path", ()) or fields.get(
        "auto-submitted", ["no"]
    ) != ["no"]
    if len(senders) != 1 or senders[0].partition("@")[0] in _ROBOTS or is_automatic:
        return False
    domains = {registered_domain(address.partition("@")[2]) for _, address in recipients}
    logged_in = any(map(_LOGGED_IN.search, fields.get("received", ())))
    is_ours = logged_in or registered_domain(senders[0].partition("@")[2]) in domains
    return is_ours and not _from_outside(fields)


def _from_outside(fields: Fields) -> set[str]:
    """The outside hosts that handed it over. A sender can add to these, and remove none."""
    found: set[str] = set()
    for received in fields.get("received", ()):
        clause = _FROM_CLAUSE.match(received)
        if not clause or _LOGGED_IN.search(received, clause.end(1)):
            continue
        # One address is what the receiving server saw. Others are claims, in no fixed place.
        if addresses := _ADDRESS.findall(clause[1] + clause[2]):
            found.update(address for address in addresses if not _is_inside(address))
        elif clause[1] != "localhost" and not _WITHIN_A_HOST.search(received):
            found.add(clause[1])
    return found


def _is_inside(address: str) -> bool:
    try:
        return any(ip_address(address.removeprefix("::ffff:")) in network for network in _INSIDE)
    except ValueError:
        return False
