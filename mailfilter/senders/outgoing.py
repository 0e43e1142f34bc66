"""What a message that one of our users has sent shows: whom we write to, and its id."""

from collections.abc import Iterable

from mailfilter.addresses import mailbox
from mailfilter.message.heading import Fields, addresses_of, first, message_ids
from mailfilter.senders.acquaintance import site_of
from mailfilter.senders.facts import key

_OF_AUTOMATIC_REPLY = ("x-autoreply", "x-autorespond", "x-auto-reply")
_OF_ARRIVAL = ("x-spam-verdict", "x-mailfilter-observed", "delivered-to")
FIELDS = (  # all that is read here
    *("from", "to", "cc", "bcc", "message-id", "auto-submitted", "precedence", "return-path"),
    *("content-type", *_OF_AUTOMATIC_REPLY, *_OF_ARRIVAL),
)


def keys_of_sent(fields: Fields, recipients: Iterable[str], with_id: bool = True) -> set[int]:
    if _is_automatic(fields):
        return set()
    # Spam likes to come from its recipient's own address.
    own = set(map(mailbox, addresses_of(fields, "from")))
    others = [to for to in recipients if "@" in to and mailbox(to) not in own]
    keys = {key("written to", to) for to in others}
    if with_id:
        for message_id in message_ids(first(fields, "message-id"))[:1]:
            keys |= {key("sent", who, message_id) for who in (*others, *map(site_of, others))}
    return keys


def has_come_in(fields: Fields) -> bool:
    """As mail has that a forward, a Sieve script or another filter gives to `sendmail`."""
    return not fields.keys().isdisjoint(_OF_ARRIVAL)


def _is_automatic(fields: Fields) -> bool:
    """RFC 3834, and older marks. Bounces and read receipts are reports."""
    return (
        first(fields, "auto-submitted").lower()[:2] not in ("", "no")
        or first(fields, "precedence").lower() in ("auto_reply", "bulk", "junk")
        or not fields.keys().isdisjoint(_OF_AUTOMATIC_REPLY)
        or first(fields, "return-path") == "<>"
        or first(fields, "content-type").lower().startswith("multipart/report")
    )
