"""Enter into the ledger what has come into a folder since we last looked. No body is read."""

import contextlib
import hashlib
import math
import time
from dataclasses import dataclass

from mailfilter.imap.folders import INBOX, Role
from mailfilter.imap.ledger import Cursor, Ledger, Stay
from mailfilter.imap.server import Extent, Server, Summary
from mailfilter.message.heading import Fields, addresses_of, all_fields, first
from mailfilter.progress import Progress, silently
from mailfilter.senders import outgoing
from mailfilter.senders.sightings import LAPSE, Sightings
from mailfilter.shared_database import Unusable

# The topmost Received tells two deliveries of one message apart, and no move changes it.
_FIELDS_OF_PRINT = ("message-id", "received", "from", "date", "subject")
_AT_ONCE = 500


@dataclass
class Noting:
    server: Server
    ledger: Ledger
    sightings: Sightings | None  # where the recipients of sent mail go

    def is_behind(self, folder: str, now: Extent) -> bool:
        known = self.ledger.cursor(folder)
        return known is None or known.validity != now.validity or known.next_uid < now.next_uid

    def note(self, folder: str, role: Role, progress: Progress = silently) -> None:
        now = self.server.open(folder)
        if not self.is_behind(folder, now):
            return
        known, is_news = self.ledger.cursor(folder), self.ledger.has("noted")
        is_same = known is not None and known.validity == now.validity
        cursor = known if known and is_same else self._new_cursor(folder, now)
        uids = self.server.uids_between(cursor.next_uid, now.next_uid) if now.messages else []
        fields = (*_FIELDS_OF_PRINT, *(outgoing.FIELDS if role == "sent" else ()))
        unseen = now.next_uid - cursor.next_uid
        for start in range(0, len(uids), _AT_ONCE):
            progress(f"Listing {folder}", start, len(uids))
            some = uids[start : start + _AT_ONCE]
            summaries = self.server.summaries(some, list(dict.fromkeys(fields)))
            if role == "sent":
                self._remember_recipients(summaries)
            stays = [_stay(each, cursor, role, is_news) for each in summaries]
            self.ledger.note(cursor._replace(next_uid=some[-1] + 1), stays)
            unseen -= len(stays)
        if unseen and role == "junk" and is_news and (is_same or not known):
            self.ledger.mark("wary")
        self.ledger.note(cursor._replace(next_uid=now.next_uid, old_until=0), [])

    def _new_cursor(self, folder: str, now: Extent) -> Cursor:
        """A move to another server may have changed the headers too, and so the prints."""
        if folder != INBOX and self.ledger.knows_validity(now.validity):  # it has been renamed
            return Cursor(folder, now.validity, 1, math.inf)
        return Cursor(folder, now.validity, 1, min(self.ledger.last_received(folder), time.time()))

    def _remember_recipients(self, summaries: list[Summary]) -> None:
        now, facts = time.time(), list[tuple[int, float]]()
        for each in summaries:
            fields, is_recent = all_fields(each.header), each.received > now - LAPSE / 2
            recipients = addresses_of(fields, "to", "cc", "bcc")
            if not outgoing.has_come_in(fields):
                keys = outgoing.keys_of_sent(fields, recipients, with_id=is_recent)
                facts += ((key, min(each.received, now) if is_recent else now) for key in keys)
        if self.sightings:
            with contextlib.suppress(Unusable):  # `status` reports lasting trouble with that file
                self.sightings.add(facts, [])


def _stay(summary: Summary, cursor: Cursor, role: Role, is_news: bool) -> Stay:
    is_old = summary.received < cursor.old_until
    is_open = is_news and not is_old and role in ("inbox", "kept", "junk")
    return Stay(
        0,
        cursor.name,
        cursor.validity,
        summary.uid,
        role,
        _print(all_fields(summary.header), summary.size),
        summary.size,
        summary.received,
        time.time(),
        "settle" if is_open else None,
    )


def _print(fields: Fields, size: int) -> int:
    """The size counts only for want of better, since some programs add a field as they move."""
    parts = [first(fields, name) for name in _FIELDS_OF_PRINT]
    if not (first(fields, "message-id") or first(fields, "received")):
        parts.append(str(size))
    digest = hashlib.blake2b("\n".join(parts).encode("latin-1"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
