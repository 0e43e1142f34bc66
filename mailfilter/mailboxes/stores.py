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

_INDEX_FILE = re.compile(
    r"dovecot[-.](?:index|list\.index|mailbox\.log|uid|keywords|acl|attributes|shared|quota).*"
    r"|courier(?:imap|pop3)\w*|subscriptions|maildirfolder|maildirsize|table_of_contents"
    r"|.*\.(?:msf|plist|emlxpart|lock)|\._.*|\.(?!.*\.eml$).*|Thumbs\.db|desktop\.ini"
    r"|(?:msgFilterRules|popstate|rules)\.dat|(?:filterlog|junklog|archive_browser)\.html",
    re.DOTALL,
)
_INDEX_FOLDERS = (".imap", ".notmuch", ".git", "__MACOSX", "courierimapkeywords")
_MAILDIR_NAME = re.compile(r"\d{9,}\.")
# Thunderbird's bits 0x0008 and 0x00200000, and the D flag of UW IMAP, Dovecot and Mutt.
_DELETION_MARK = re.compile(
    rb"\nX-(?:Mozilla-Status: \w{3}[89a-fA-F]|Mozilla-Status2: \w\w[2367abefABEF]\w{5}|"
    rb"Status: [A-Z]*D[A-Z]*)\b"
)
_GMAIL_LABELS = re.compile(rb"\nX-Gmail-Labels:(.*(?:\n[ \t].*)*)")
_HEADER_END = re.compile(rb"\n\r?\n")


def is_bookkeeping(name: str, source: str, is_folder: bool) -> bool:
    """A store's own file or folder, or something half copied. `source` is the folder it is in."""
    if name.endswith((".part", ".tmp")):
        return True
    if is_folder:  # Apple Mail keeps a second copy of each attachment
        return name in _INDEX_FOLDERS or (name == "Attachments" and ".mbox/" in f"{source}/")
    being_delivered = source.endswith("/tmp") and _MAILDIR_NAME.match(name)
    return bool(being_delivered or _INDEX_FILE.fullmatch(name))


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
    if _DELETION_MARK.search(header):
        return Skipped(message.source, DELETED, deleted=message)
    if found := _GMAIL_LABELS.search(header):
        names = [
            name.strip()
            for name in decode_field(found[1][:2000].decode("latin-1").strip()).split(",")
        ]
        label = "spam" if any(label_of(name) == "spam" for name in names) else message.label
        in_trash = message.in_trash or any(map(is_trash, names))
        return replace(message, label=label, default="ham", in_trash=in_trash)
    return message
