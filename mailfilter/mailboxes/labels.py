"""Labels from the names of files and folders. An unclear name gives none; nothing is guessed."""

import re
import unicodedata
from typing import Literal

Label = Literal["ham", "spam"]
LABELS: tuple[Label, Label] = ("ham", "spam")

_EXTENSIONS = re.compile(
    r"(?:\.(?:mbox|mbx|mbs|sbd|eml|txt|csv|tsv|gz|bz2|xz|tgz|tar|zip|maildir|partial))+$"
)
_SUFFIX = re.compile(r"[-_ .]*(?:\([^()]*\)|\d[-_ .\d]*)$")  # a number, a date or (an account)
_JUNK = (
    "spam|spams|junk|junk ?(?:e ?)?mails?|bulk(?: mail)?|spamverdacht|courrier ind.sirable|"
    "ind.sirables|pourriel|correo no deseado|posta indesiderata|ongewenste e mail|lixo eletr.nico|"
    "skr.ppost|\u0441\u043f\u0430\u043c|\u8ff7\u60d1\u30e1\u30fc\u30eb|\u5783\u573e\u90ae\u4ef6"
)
_PLAIN_NAMES: dict[Label, re.Pattern[str]] = {
    "ham": re.compile("ham|hams|(?:not|non|no) ?(?:spam|junk)"),
    "spam": re.compile(_JUNK),
}
_TRASH = re.compile(
    "trash|bin|deleted(?: items| messages)?|papierkorb|corbeille|papelera|cestino|prullenbak|"
    "lixeira|kosz|papperskorg|\u043a\u043e\u0440\u0437\u0438\u043d\u0430"
)


def _levels(name: str) -> list[str]:
    """A name in plain words; for a Maildir subfolder such as `.Junk.Old`, each level of it."""
    name = re.sub(r"&([A-Za-z0-9+,]+)-", _from_imap, name[:200])
    name = _EXTENSIONS.sub("", unicodedata.normalize("NFC", name).lower())
    levels = name.split(".") if name.startswith((".", "inbox.", "[")) else [name]
    return [" ".join(re.split(r"[-_. ]+", _SUFFIX.sub("", level))).strip() for level in levels]


def _from_imap(run: re.Match[str]) -> str:
    """Modified UTF-7 (RFC 3501 section 5.1.3), in which Dovecot names its folders."""
    return f"+{run[1].replace(',', '/')}-".encode().decode("utf-7", "replace")


def label_of(name: str) -> Label | None:
    """`spam.mbox`, `Junk`, `.INBOX.Spam` and `ham-2024` are plain; `spam-and-ham` is not."""
    for level in reversed(_levels(name)):
        for label, names in _PLAIN_NAMES.items():
            if names.fullmatch(level):
                return label
    return None


def is_trash(name: str) -> bool:
    return any(map(_TRASH.fullmatch, _levels(name)))
