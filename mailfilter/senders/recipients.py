"""Whose a delivered message is, now that its envelope is gone."""

from mailfilter.addresses import domain_of, mailbox
from mailfilter.message.heading import Fields, addresses_in, addresses_of, first

_OF_DELIVERY = ("delivered-to", "x-original-to", "envelope-to")


def delivered_to(fields: Fields) -> tuple[str, ...]:
    """Our own side's fields are the topmost. Without them, only a sole addressee is certain."""
    found = [to for name in _OF_DELIVERY for to in addresses_in(first(fields, name))[:1]]
    if not found and len(named := addresses_of(fields, "to", "cc")) == 1:
        return named
    return tuple(dict.fromkeys(found))


def of_user(login: str, fields: Fields, envelope: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The addresses under which that user has got it. `envelope` is from the journal."""

    def is_own(address: str) -> bool:
        return mailbox(login) in (mailbox(address), mailbox(address).rpartition("@")[0])

    if len(envelope) == 1:  # also if it is an alias
        return envelope
    if own := tuple(filter(is_own, envelope or addresses_of(fields, *_OF_DELIVERY, "to", "cc"))):
        return own
    last_stop = () if domain_of(login) else addresses_in(first(fields, "delivered-to"))[:1]
    return last_stop or (login,)
