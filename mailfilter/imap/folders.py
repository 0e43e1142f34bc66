"""What each folder of an account is for: by its special use (RFC 6154), or else by its name."""

from functools import reduce
from typing import Literal, NamedTuple

from mailfilter.imap.server import Listed
from mailfilter.mailboxes import labels

INBOX = "INBOX"
# A move between `junk` and `inbox` or `kept` teaches. What lies `aside` says nothing.
Role = Literal["inbox", "kept", "junk", "sent", "aside"]

# These show mail that lies elsewhere, or hold none.
_NO_PLACE = frozenset(("noselect", "nonexistent", "all", "flagged", "important"))
_ROLE_OF_USE: dict[str, Role] = {
    "junk": "junk",
    "sent": "sent",
    "trash": "aside",
    "drafts": "aside",
}


class Folders(NamedTuple):
    roles: dict[str, Role]
    junk: str | None  # the one that we move to; mail clients may each have made their own


def folders_of(listed: list[Listed], chosen_junk: str | None) -> Folders:
    places = [each for each in listed if each.name.upper() != INBOX and not each.flags & _NO_PLACE]
    roles: dict[str, Role] = {INBOX: "inbox"}
    bins = [
        e.levels for e in listed if "trash" in e.flags or labels.role_of(e.levels[-1]) == "trash"
    ]
    for each in places:  # mail clients delete a folder by moving it into Trash
        is_deleted = any(each.levels[: len(bin_)] == bin_ for bin_ in bins)
        roles[each.name] = "aside" if is_deleted else _role(each)
    if chosen_junk:
        wanted = (chosen_junk, f"{INBOX}.{chosen_junk}", f"{INBOX}/{chosen_junk}")
        junk = next((each.name for each in places if each.name in wanted), None)
    else:
        junks = [each for each in places if roles[each.name] == "junk"]
        junks.sort(key=lambda each: ("junk" not in each.flags, len(each.levels), len(each.name)))
        junk = junks[0].name if junks else None
    if junk:
        roles[junk] = "junk"
    return Folders(roles, junk)


def _role(folder: Listed) -> Role:
    for use, role in _ROLE_OF_USE.items():
        if use in folder.flags:
            return role
    by_name = reduce(labels.within, map(labels.role_of, folder.levels), None)
    if by_name == "junk":
        return "junk"
    if by_name not in (None, "ham"):
        return "aside"
    return "sent" if labels.is_sent(folder.levels[-1]) else "kept"
