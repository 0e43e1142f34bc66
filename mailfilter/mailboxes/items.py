"""What reading a mailbox yields: messages, and accounts of what was not read."""

from dataclasses import dataclass

from mailfilter.label import Label
from mailfilter.mailboxes.labels import LABEL_OF_ROLE, Role


@dataclass(frozen=True, slots=True)
class Found:
    source: str
    raw: bytes  # an excerpt, if it is large
    role: Role | None = None  # of its row, Gmail label or folder
    folder: str = ""  # for the receipt
    default: Label | None = None  # for when neither its role nor the user says anything
    from_table: bool = False
    is_sent: bool = False  # by its folder or Gmail label

    @property
    def label(self) -> Label | None:
        return LABEL_OF_ROLE.get(self.role)


@dataclass(frozen=True, slots=True)
class Skipped:
    source: str
    reason: str
    failure: bool = False  # the user meant this to be read, and it could not be
    deleted: Found | None = None  # a message that its store marks so; it can still be forgotten
    may_be_mail: bool = False  # too many of these are a failure
    about_labels: bool = False  # the messages were read; only their labels are in doubt


Item = Found | Skipped


class Unreadable(Exception):
    """The text is the cause and the fix, and never quotes the file."""
