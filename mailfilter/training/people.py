"""What a message that is being taught shows about people."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path

from mailfilter.examples.people import Fact
from mailfilter.journal import copies, reading
from mailfilter.journal.entry import ID, Entry
from mailfilter.label import Label
from mailfilter.mailboxes import Found
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.heading import Fields, addresses_of, all_fields, first
from mailfilter.message.parse import time_of
from mailfilter.policy import Envelope
from mailfilter.senders import LOOK_UP_SECONDS
from mailfilter.senders.acquaintance import keys_of_accepted
from mailfilter.senders.facts import key
from mailfilter.senders.outgoing import keys_of_sent
from mailfilter.senders.recipients import delivered_to, of_user
from mailfilter.senders.sightings import LAPSE
from mailfilter.shared_database import Unusable
from mailfilter.state import State

_OUR_ID = re.compile(rf"; id=({ID.pattern})\b")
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
        dated = int(min(max(time_of(first(fields, "date")), 0), time.time()))
        is_recent = dated > time.time() - LAPSE
        if message.is_sent:
            keys = keys_of_sent(fields, addresses_of(fields, "to", "cc", "bcc"), with_id=is_recent)
            return [Fact(each, dated) for each in keys]
        if not (mover or is_recent) or len(authors := addresses_of(fields, "from")) != 1:
            return []
        entry = self._entry_of(message, fields) if mover else None
        envelope = entry.recipients if entry else ()
        recipients = of_user(mover, fields, envelope) if mover else delivered_to(fields)
        facts = []
        if label == "ham" and is_recent and recipients:
            facts += [Fact(each, dated) for each in keys_of_accepted(authors[0], recipients, True)]
        # Or a forger could turn a reader against the sender whose name it took.
        if mover and (label == "ham" or self._is_proven(authors[0], message, entry)):
            moved = int(time.time()), label == "spam"
            facts += [Fact(key("junked", to, authors[0]), *moved) for to in recipients]
        return facts

    def _entry_of(self, message: Found, fields: Fields) -> Entry | None:
        stamp = first(fields, "x-spam-verdict") + first(fields, "x-mailfilter-observed")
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
