"""Look mail up in the journal, and say in words what happened to it."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.journal import copies, reading
from mailfilter.journal.entry import ID, Entry
from mailfilter.senders.rules import read_name
from mailfilter.shared_database import Unusable
from mailfilter.state import State

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGE = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])(?:(?:ec|econd|in|inute|our|ay|eek)s?)?")
_DONE = {"accept": "accepted", "flag": "flagged", "reject": "rejected"}
_BECAUSE = {
    "model": "for its probability",
    "correction": "as a near copy of a message that was taught singly",
    "stage": "because the model had too few examples to do more",
    "held_back": "because the model was held back from doing more",
    "doubt": "because the model was not sure enough to do more",
    "after_queue": "because nothing is rejected after the queue",
    "never_reject": "because `never_reject` spared it",
    "gtube": "because it holds the test string",
    "error": "because it could not be scored",
    "allowed": "because rule {rule} allows its sender",
    "blocked": "because rule {rule} blocks its sender",
    "reply": "because it answers mail that was sent from here",
    "junked": "because its recipient last moved this sender's mail to Junk",
    "correspondent": "because it is provably from someone whom we write to",
    "regular": "because it is provably from a sender whose mail its recipient regularly takes",
    "known_sender": "and not rejected, because its sender is known here",
    "unchecked": "and not rejected, because its sender could not be looked up",
    "no_copy": "and not rejected, because the journal could not keep a copy",
}


def search(settings: Settings, wanted: reading.Search) -> Iterator[Entry]:
    return reading.newest_first(State(settings.state_dir), wanted)


def entry(settings: Settings, entry_id: str) -> Entry:
    return reading.require(State(settings.state_dir), entry_id)


def entries_among(settings: Settings, names: list[str]) -> dict[str, Entry]:
    """For those that are ids of entries."""
    with suppress(Unusable):
        found = (reading.find(State(settings.state_dir), n) for n in names if ID.fullmatch(n))
        return {each.id: each for each in found if each}
    return {}


def copy(settings: Settings, entry_id: str) -> Iterator[bytes]:
    return copies.pieces_of(copies.require(State(settings.state_dir), entry(settings, entry_id)))


def read_party(text: str) -> str:
    """An address or a domain to search by. A search does no harm, so a domain needs no @."""
    return read_name(text if "@" in text or "." not in text else f"@{text}")


def read_since(text: str) -> float:
    if age := _AGE.fullmatch(text.strip().lower()):
        return time.time() - float(age[1]) * _SECONDS[age[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise UserError(
            f"--since cannot be {text!r}; write an age such as 30m, 12h or 2d, or a date such as "
            "2027-01-31"
        ) from None


def story(entry: Entry) -> str:
    """What happened to it, and why."""
    if entry.action == "none":
        return f"It ended before there was a decision. The reply was: {entry.failure}"
    because = _BECAUSE.get(entry.reason, entry.reason).format(rule=entry.rule)
    was = "would have been" if entry.observed else "was"
    text = f"It {was} {_DONE[entry.action]} {because}"
    probability = f"{entry.probability or 0:.4f}"
    text += f" of {probability}." if entry.reason == "model" else f" (probability {probability})."
    if (entry.reason, entry.action) == ("model", "accept"):
        text = f"It {was} accepted, as its probability of spam, {probability}, is too low to flag."
    if entry.reason == "blocked" and entry.action == "flag":
        text += " A list's post, and mail that may not be rejected, is only flagged for that."
    if entry.forged:
        text += " It failed the DMARC check of its sender's domain, so it got no favour."
    if entry.observed:
        text += f" Another filter {'flagged' if entry.other_flagged else 'did not flag'} it."
    if entry.failure:
        text += f" But it was not delivered: {entry.failure}."
    if entry.released:
        text += f" It has been released to {', '.join(entry.released)}."
    return text
