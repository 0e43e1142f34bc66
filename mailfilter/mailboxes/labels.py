"""What the name of a file or folder says of its mail. Nothing is guessed."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from mailfilter.label import Label

Role = Literal[
    "ham",
    "junk",
    "trash",
    "drafts",
    "quarantine",
    "doubtful",  # it mentions spam, as in `Spam reports`
    "unclear",  # it is Junk with a remark, as in `Junk (not spam)`
]
LABEL_OF_ROLE: dict[Role | None, Label] = {"ham": "ham", "junk": "spam"}

_EXTENSIONS = re.compile(
    r"(?:\.(?:mbox|mbx|mbs|sbd|eml|txt|csv|tsv|gz|bz2|xz|zst|tgz|tar|zip|maildir|partial|old|bak))+$"
)
_NUMBER = re.compile(r"(?<=\D)[-_ .]*\d[-_ .\d]*$")  # or a date
_REMARK = re.compile(r"[-_ .]*[(\[]([^()\[\]]*)[)\]]$")
_ACCOUNT = re.compile(
    r"[-_ .\d]*|\S+@\S+|\S+\.\w{2,}|icloud|gmail|google|outlook|hotmail|yahoo|aol|exchange|imap|"
    r"gmx|fastmail|local|work|home|old|copy|this computer only|on my mac"
)
_HAM = re.compile("ham|hams|(?:not|non|no|kein) ?(?:spam|junk)")
_MENTIONS_SPAM = re.compile(r"spam|\bjunk\b|спам|迷惑|垃圾|스팸")
_NAMESPACE = re.compile(r"^(?:inbox|\[gmail\]|\[google mail\])[-_ ]+")  # in flattened exports
_SEPARATORS = re.compile(r"[-_. @!#*+~]+")


@cache
def names_by_role() -> dict[str, list[str]]:
    """As they are written. The keys `inbox` and `gmail` have Gmail's labels outside Spam."""
    found: dict[str, list[str]] = {}
    for language in tomllib.loads(
        Path(__file__).with_name("folder_names.toml").read_text("utf-8")
    ).values():
        for role, names in language.items():
            found.setdefault(role, []).extend(names)
    return found


@cache
def _roles() -> dict[str, Role]:
    roles: tuple[Role, ...] = ("junk", "trash", "drafts", "quarantine")
    return {_key(name): role for role in roles for name in names_by_role()[role]}


def _key(name: str) -> str:
    """Without case, accents or separators, in all of which clients and file systems differ."""
    letters = unicodedata.normalize("NFKD", name.casefold().replace("\u0131", "i"))
    return _SEPARATORS.sub("", "".join(c for c in letters if not unicodedata.combining(c)))


def _levels(name: str) -> list[str]:
    """For a Maildir subfolder such as `.Junk.Old`, each level of it."""
    name = _EXTENSIONS.sub("", decoded(name[:200]).lower())
    is_nested = name.startswith((".", "inbox.", "[")) and _key(name) not in _roles()
    return re.split(r"\.(?![^()]*\))", name) if is_nested else [name]


def decoded(name: str) -> str:
    """From modified UTF-7 (RFC 3501 section 5.1.3), in which Dovecot names its folders."""

    def run(found: re.Match[str]) -> str:
        return f"+{found[1].replace(',', '/')}-".encode().decode("utf-7", "replace")

    return re.sub(r"&([A-Za-z0-9+,]+)-", run, name)


@lru_cache(1024)
def role_of(name: str) -> Role | None:
    """`spam.mbox`, `Junk`, `.INBOX.Spam` and `ham-2024` are plain; `spam-and-ham` is not."""
    role = None
    for level in _levels(name):
        role = within(role, _role_of_level(level))
    return role


def within(outer: Role | None, inner: Role | None) -> Role | None:
    """The role of a folder inside another. Junk stays Junk, unless a subfolder says ham."""
    if outer == "junk" and inner in ("trash", "quarantine", "doubtful"):
        return outer
    if outer in ("trash", "drafts") and inner != "junk":
        return outer
    return inner or outer


def _role_of_level(name: str) -> Role | None:
    name = _NAMESPACE.sub("", name)
    remark = _REMARK.search(name)
    plain = _NUMBER.sub("", name[: remark.start()] if remark and remark.start() else name)
    words = _SEPARATORS.sub(" ", plain).strip()
    role = "ham" if _HAM.fullmatch(words) else _roles().get(_key(plain))
    if role == "junk" and remark and not _ACCOUNT.fullmatch(remark[1]):
        return "unclear"
    return role or ("doubtful" if _MENTIONS_SPAM.search(words) else None)


def label_of(name: str) -> Label | None:
    return LABEL_OF_ROLE.get(role_of(name))


@lru_cache(1024)
def is_sent(name: str) -> bool:
    """`Sent`, `.INBOX.Sent Items` or `sent-mail-2024`. It says nothing about the label."""
    plain = (_NUMBER.sub("", _NAMESPACE.sub("", level)) for level in _levels(name))
    return not name.lower().endswith(".eml") and not _keys("sent").isdisjoint(map(_key, plain))


def is_gmail_inbox(name: str) -> bool:
    return _key(name) in _keys("inbox")


def is_known_gmail_label(name: str) -> bool:
    return _key(name) in _keys("gmail") or is_gmail_inbox(name)


@cache
def _keys(kind: str) -> frozenset[str]:
    return frozenset(map(_key, names_by_role()[kind]))
