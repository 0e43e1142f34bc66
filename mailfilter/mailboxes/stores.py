"""What mail stores keep beside and inside messages: index files, deletion marks, Gmail's labels."""

import re
from dataclasses import replace

from mailfilter.mailboxes.items import Found, Item, Skipped
from mailfilter.mailboxes.labels import Role, is_gmail_inbox, is_known_gmail_label, is_sent, role_of
from mailfilter.message.decoding import decode_field
from mailfilter.message.header import HEADER_LIMIT

MAILDIR_FOLDERS = ("cur", "new")
HALF_COPIED = (".part", ".tmp")
# Such a message has often been moved to Junk, so it must not count as what it was.
DELETED = "deleted in the mail client"

_INDEX_FILE = re.compile(
    r"dovecot[-.](?:index|list\.index|mailbox\.log|uid|keywords|acl|attributes|shared|quota).*"
    r"|cyrus\.(?:cache|header|index|seen|squat|annotations|expunge)|courier(?:imap|pop3)\w*|subscriptions|maildirfolder|maildirsize|table_of_contents"
    r"|.*\.(?:msf|plist|emlxpart|lock)|\._.*|\.(?!.*\.eml$).*|Thumbs\.db|desktop\.ini"
    r"|folderCache\.json|(?:msgFilterRules|popstate|rules)\.dat|(?:filterlog|junklog|archive_browser)\.html",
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
_GMAIL_LABEL = re.compile(r'\s*"[^"]*"|[^,]+')
_HEADER_END = re.compile(rb"\n\r?\n")


def is_bookkeeping(name: str, source: str, is_folder: bool) -> bool:
    """A store's own file or folder, or something half copied. `source` is the folder it is in."""
    if name.endswith(HALF_COPIED):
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


def as_stored(message: Found, gmail: "GmailLabels") -> Item:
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
        return gmail.apply(message, decode_field(found[1][:2000].decode("latin-1").strip()))
    return message


class GmailLabels:
    """Of one export. They are in the language of its owner."""

    def __init__(self) -> None:
        self._is_understood = False
        self._has_others = False

    def apply(self, message: Found, field: str) -> Found:
        names = [name.strip().strip('"') for name in _GMAIL_LABEL.findall(field)]
        by_role = {role_of(name): name for name in names}
        self._is_understood |= any(map(is_known_gmail_label, names))
        ranked: tuple[Role, ...] = ("junk", "unclear", "drafts", "trash", "quarantine", "doubtful")
        if "Spam" not in names and any(map(is_gmail_inbox, names)):
            ranked = ("trash",)  # any other such label is the owner's own
        for role in ranked:
            if role in by_role:
                folder = f"{message.folder}, label {by_role[role]}"
                return replace(message, role=role, folder=folder, default="ham")
        self._has_others |= bool(field)
        return replace(message, default="ham", is_sent=any(map(is_sent, names)))

    def problem(self) -> str | None:
        if self._is_understood or not self._has_others:
            return None
        return (
            "its Gmail labels are in a language that mailfilter does not know, so Spam and Trash "
            "cannot be told from the rest; set Gmail to English, and export again"
        )
