"""What a message that is being taught shows about people."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path

from mailfilter.addresses import domain_of, mailbox
from mailfilter.examples.people import Fact
from mailfilter.journal import copies, reading
from mailfilter.journal.entry import ID, Entry
from mailfilter.label import Label
from mailfilter.mailboxes import Found
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.heading import Fields, addresses_in, all_fields, message_ids
from mailfilter.message.parse import time_of
from mailfilter.policy import Envelope
from mailfilter.senders import LOOK_UP_SECONDS
from mailfilter.senders.acquaintance import keys_of_accepted, site_of
from mailfilter.senders.facts import key
from mailfilter.senders.sightings import LAPSE
from mailfilter.shared_database import Unusable
from mailfilter.state import State

_OUR_ID = re.compile(rf"; id=({ID.pattern})\b")
_OF_DELIVERY = ("delivered-to", "x-original-to", "envelope-to")
_OF_AUTOMATIC_REPLY = ("x-autoreply", "x-autorespond", "x-auto-reply")
_FIELD_LIMIT = 20_000  # characters; enough for some hundred addresses
_PROVING_SECONDS = 60  # for all moves of a batch; with the DNS down, each would take its two


class Reader:
    """For one batch."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._proving_left: float = _PROVING_SECONDS

    def facts_of(self, message: Found, label: Label, mover: str | None) -> list[Fact]:
        """`mover` is the login of the user who has moved it into or out of Junk."""
        if label == "spam" and not mover:
            return []
        fields = all_fields(message.raw)
        dated = int(min(max(time_of(_first(fields, "date")), 0), time.time()))
        if message.is_sent:
            return _of_sent(fields, dated)
        is_recent = dated > time.time() - LAPSE
        if not (mover or is_recent) or len(authors := _addresses(fields, "from")) != 1:
            return []
        entry = self._entry_of(message, fields) if mover else None
        recipients = _of_user(mover, fields, entry) if mover else _delivered_to(fields)
        facts = []
        if label == "ham" and is_recent and recipients:
            facts += [Fact(each, dated) for each in keys_of_accepted(authors[0], recipients, True)]
        # Or a forger could turn a reader against the sender whose name it took.
        if mover and (label == "ham" or self._is_proven(authors[0], message, entry)):
            moved = int(time.time()), label == "spam"
            facts += [Fact(key("junked", to, authors[0]), *moved) for to in recipients]
        return facts

    def _entry_of(self, message: Found, fields: Fields) -> Entry | None:
        stamp = _first(fields, "x-spam-verdict") + _first(fields, "x-mailfilter-observed")
        with suppress(Unusable):
            entry = (found := _OUR_ID.search(stamp)) and reading.find(self._state, found[1])
            if entry and entry.identity == identity(canonical(message.raw)):
                return entry
        return None

    def _is_proven(self, author: str, message: Found, entry: Entry | None) -> bool:
        from mailfilter.senders.proof import Inquiry  # slow to import

        envelope, started = Envelope(), time.monotonic()
        if entry and entry.client:
            envelope = Envelope(entry.sender, (), ip_address(entry.client), helo=entry.helo)
        deadline = started + min(LOOK_UP_SECONDS, self._proving_left)
        try:
            return Inquiry(author, envelope, partial(_whole, message), deadline).is_proven()
        finally:
            self._proving_left -= time.monotonic() - started


def _whole(message: Found) -> Iterator[bytes]:
    """A moved message, as it was on the wire. Of a large one, `raw` is only an excerpt."""
    held = b""
    for piece in copies.pieces_of(Path(message.source)):
        data = (held + piece).replace(b"\r\n", b"\n")
        data, held = data.removesuffix(b"\r"), b"\r" if data.endswith(b"\r") else b""
        yield data.replace(b"\n", b"\r\n")


def _of_sent(fields: Fields, dated: int) -> list[Fact]:
    if _is_automatic(fields):
        return []
    # Spam likes to come from its recipient's own address.
    own = set(map(mailbox, _addresses(fields, "from")))
    others = [to for to in _addresses(fields, "to", "cc", "bcc") if mailbox(to) not in own]
    keys = {key("written to", to) for to in others}
    if dated > time.time() - LAPSE:
        for message_id in message_ids(_first(fields, "message-id"))[:1]:
            keys |= {key("sent", who, message_id) for who in (*others, *map(site_of, others))}
    return [Fact(each, dated) for each in keys]


def _is_automatic(fields: Fields) -> bool:
    """RFC 3834, and older marks. Bounces and read receipts are reports."""
    return (
        _first(fields, "auto-submitted").lower()[:2] not in ("", "no")
        or _first(fields, "precedence").lower() in ("auto_reply", "bulk", "junk")
        or not fields.keys().isdisjoint(_OF_AUTOMATIC_REPLY)
        or _first(fields, "return-path") == "<>"
        or _first(fields, "content-type").lower().startswith("multipart/report")
    )


def _delivered_to(fields: Fields) -> tuple[str, ...]:
    """Our own side's fields are the topmost. Without them, only a sole addressee is certain."""
    found = [to for name in _OF_DELIVERY for to in addresses_in(_first(fields, name))[:1]]
    if not found and len(named := _addresses(fields, "to", "cc")) == 1:
        return named
    return tuple(dict.fromkeys(found))


def _of_user(login: str, fields: Fields, entry: Entry | None) -> tuple[str, ...]:
    """The addresses under which that user gets this sender's mail."""

    def is_own(address: str) -> bool:
        return mailbox(login) in (mailbox(address), mailbox(address).rpartition("@")[0])

    if entry and len(entry.recipients) == 1:  # also if it is an alias
        return entry.recipients
    candidates = entry.recipients if entry else _addresses(fields, *_OF_DELIVERY, "to", "cc")
    if own := tuple(filter(is_own, candidates)):
        return own
    return (login,) if domain_of(login) else addresses_in(_first(fields, "delivered-to"))[:1]


def _first(fields: Fields, name: str) -> str:
    return fields.get(name, [""])[0][:_FIELD_LIMIT]


def _addresses(fields: Fields, *names: str) -> tuple[str, ...]:
    values = (value for name in names for value in fields.get(name, ()) if value)
    return addresses_in(", ".join(values)[:_FIELD_LIMIT])
