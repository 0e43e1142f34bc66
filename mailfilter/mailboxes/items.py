"""What reading a mailbox yields: messages, and accounts of what was not read."""

from dataclasses import dataclass

from mailfilter.mailboxes.labels import Label


@dataclass(frozen=True, slots=True)
class Found:
    source: str
    raw: bytes  # at most READ_LIMIT bytes
    label: Label | None = None  # what the row, or the nearest folder with a plain name, says
    default: Label | None = None  # for when neither `label` nor the user says anything
    from_table: bool = False
    in_trash: bool = False


@dataclass(frozen=True, slots=True)
class Skipped:
    source: str
    reason: str
    failure: bool = False  # the user meant this to be read, and it could not be
    deleted: Found | None = None  # a message that its store marks so; it can still be forgotten


Item = Found | Skipped


class Unreadable(Exception):
    """The text is the cause and the fix, and never quotes the file."""
