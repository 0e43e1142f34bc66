"""What mail stores keep beside and inside messages: index files, deletion marks, Gmail's labels."""

import re
from dataclasses import replace

from mailfilter.mailboxes.items import Found, Item, Skipped
from mailfilter.mailboxes.labels import is_trash, label_of
from mailfilter.message.canonical import HEADER_LIMIT
from mailfilter.message.decoding import decode_field

MAILDIR_FOLDERS = ("cur", "new")
# Such a message has often been moved to Junk, so it must not count as what it was.
DELETED = "deleted in the mail client"

_BOOKKEEPING = re.compile(
    r"dovecot[-.].*|\.?dovecot\..*|subscriptions|maildirfolder|maildirsize|courier.*|\.imap|\.?sieve"
    r"|\.(?:mh_sequences|mew-.*|xmhcache|uidvalidity|mbsyncstate.*|notmuch|subscriptions|git|DS_Store)"
    r"|.*\.(?:msf|plist|emlxpart|part|tmp|lock)|\._.*|__MACOSX|Thumbs\.db|desktop\.ini|table_of_contents"
    r"|(?:msgFilterRules|popstate|rules)\.dat|(?:filterlog|junklog|archive_browser)\.html",
    re.DOTALL,
)
_MAILDIR_NAME = re.compile(r"\d{9,}\.")
_MOZILLA_STATUS = re.compile(rb"\nX-Mozilla-Status: ([0-9a-fA-F]{4})")
_EXPUNGED = 0x0008
_GMAIL_LABELS = re.compile(rb"\nX-Gmail-Labels:(.*(?:\n[ \t].*)*)")
_HEADER_END = re.compile(rb"\n\r?\n")


def is_bookkeeping(name: str, folder: str) -> bool:
    """A store's own file, or a message that is still being delivered to a Maildir."""
    return bool(_BOOKKEEPING.fullmatch(name) or (folder == "tmp" and _MAILDIR_NAME.match(name)))


def is_one_message(name: str, folder: str) -> bool:
    """Whether the name alone says that a file is a message, however little header it has."""
    return name.lower().endswith(".eml") or (
        folder in MAILDIR_FOLDERS and bool(_MAILDIR_NAME.match(name))
    )


def is_trashed_in_maildir(name: str, folder: str) -> bool:
    return folder in MAILDIR_FOLDERS and "T" in name.partition(":2,")[2]


def as_stored(message: Found) -> Item:
    """Apply what an mbox's writer noted in the header of one of its messages."""
    end = _HEADER_END.search(message.raw, 0, HEADER_LIMIT)
    header = b"\n" + message.raw[: end.start() if end else HEADER_LIMIT]
    if not message.raw.strip():
        return Skipped(message.source, "the message is empty")
    if b"\nX-IMAP:" in header and b"FOLDER INTERNAL DATA" in header:
        return Skipped(message.source, "the mail store's own placeholder")
    if (status := _MOZILLA_STATUS.search(header)) and int(status[1], 16) & _EXPUNGED:
        return Skipped(message.source, DELETED)
    if found := _GMAIL_LABELS.search(header):
        names = [
            name.strip()
            for name in decode_field(found[1][:2000].decode("latin-1").strip()).split(",")
        ]
        label = "spam" if any(label_of(name) == "spam" for name in names) else message.label
        in_trash = message.in_trash or any(map(is_trash, names))
        return replace(message, label=label, default="ham", in_trash=in_trash)
    return message
