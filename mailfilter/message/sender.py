"""Facts about the sender: what its name and address look like, and where else they turn up.

A firm's own mail names the firm in its address, its signature, its links and its text. Mail that
borrows a name seldom does.
"""

import re
from collections.abc import Iterator

from mailfilter.message.domains import registered_domain
from mailfilter.message.folding import fold
from mailfilter.message.parse import Mail
from mailfilter.message.traits import NAMED_HOST, band, shape_of

_DOMAIN = re.compile(r"@([\w.-]+)")
_SIGNER = re.compile(r"(?:^|;)\s*d\s*=\s*([\w.-]+)")
_CONSONANTS = re.compile(r"[b-df-hj-np-tv-xz]+")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_NOT_LETTERS = bytes(b for b in range(256) if not bytes([b]).isalnum())
_MOST_MENTIONS = 3


def address_fact(mail: Mail) -> str:
    """Every message has exactly one, and corrections are looked up by it."""
    address = _name_and_address(mail)[1]
    return f"sender {address}" if address else "no sender"


def looks(mail: Mail) -> Iterator[str]:
    name, address = _name_and_address(mail)
    mailbox, _, domain = address.partition("@")
    if not domain:
        return
    site = registered_domain(domain)
    yield f"sender name of {band(len(name))} characters"
    yield "sender name like " + shape_of(_NOT_ASCII.sub("*", name.strip('" ')).replace(" ", ""))[:6]
    yield f"sender mailbox {mailbox}"
    yield f"sender mailbox of {band(len(mailbox))} characters"
    yield f"sender site of {band(len(site))} characters"
    yield f"sender subdomain {domain.removesuffix(site).rstrip('.').rpartition('.')[2] or 'absent'}"
    yield f"sender domain has {domain.count('.')} dots"
    yield f"sender domain ends in .{domain.rpartition('.')[2][:24]}"
    for what, text in (("mailbox", mailbox), ("domain", domain)):
        run = max(map(len, _CONSONANTS.findall(text)), default=0) // 2 * 2
        yield f"sender {what} has {run} or {run + 1} consonants in a row"
        yield f"sender {what} has {'digits' if any(map(str.isdigit, text)) else 'no digits'}"
    yield f"dkim signatures {len(mail.fields.get('dkim-signature', ()))}"


def mentions(mail: Mail, text: str) -> Iterator[str]:
    """Whether the subject and the body, given in lower case, speak of the sender."""
    name, address = _name_and_address(mail)
    domain = address.partition("@")[2]
    if not domain:
        return
    firm = _letters(registered_domain(domain).partition(".")[0])
    shown, letters = _letters(fold(name, 100).lower()), _letters(text)
    times = min(letters.count(firm), _MOST_MENTIONS) if len(firm) > 2 else 0
    yield f"text {'names' if times else 'never names'} the sender's site"
    yield f"mentions of the sender's site: {times}{' or more' if times == _MOST_MENTIONS else ''}"
    yield f"text {'has' if shown and shown[:12] in letters else 'lacks'} the display name"
    yield f"display name {'has' if firm and firm in shown else 'lacks'} the sender's site"


def agreement(mail: Mail, hosts: list[str]) -> Iterator[str]:
    """Whether the sender's domain turns up where it should; `hosts` are those of the links."""
    sender = _site_of(mail.raw("from"))
    if not sender:
        return
    yield f"sender site {sender}"
    name = _name_and_address(mail)[0].lower()[:200]
    if named := NAMED_HOST.search(name):
        yield _versus("address in display name", registered_domain(named[1]) == sender)
    elif words := re.findall(r"\w{3,}", name):
        address = mail.raw("from").rpartition("<")[2].lower()
        yield _versus("display name", any(word in sender for word in words))
        if not any(word in address for word in words):
            yield "display name is unrelated to the address"
    for field in ("reply-to", "sender", "message-id", "to"):
        if other := _site_of(mail.raw(field)):
            yield _versus(field, other == sender)
    signers = {
        registered_domain(domain)
        for value in mail.fields.get("dkim-signature", ())
        for domain in _SIGNER.findall(value)
    }
    yield _versus("dkim signer", sender in signers) if signers else "no dkim signature"
    if linked := [registered_domain(host) for host in hosts if host]:
        yield f"{_how_many(linked.count(sender), len(linked))} links go to the sender"


def _name_and_address(mail: Mail) -> tuple[str, str]:
    name, _, address = mail.header("from").rpartition("<")
    return name, address.strip("> ").lower()[:200]


def _letters(text: str) -> bytes:
    """Without spaces and punctuation, so that `Blue Sky, Inc.` holds `bluesky`."""
    return text.encode("ascii", "ignore").translate(None, _NOT_LETTERS)


def _site_of(address: str) -> str:
    domains = _DOMAIN.findall(address)
    return registered_domain(domains[-1]) if domains else ""


def _how_many(count: int, of: int) -> str:
    if count == of:
        return "all"
    return "some" if count else "no"


def _versus(what: str, same: bool) -> str:
    return f"{what} {'matches' if same else 'differs from'} the sender"
