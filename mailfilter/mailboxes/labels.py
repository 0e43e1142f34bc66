"""Labels from the names of files and folders. An unclear name gives none; nothing is guessed."""

import re
from typing import Literal

Label = Literal["ham", "spam"]
LABELS: tuple[Label, Label] = ("ham", "spam")

_EXTENSIONS = re.compile(
    r"(?:\.(?:mbox|mbx|mbs|sbd|eml|txt|csv|tsv|gz|bz2|xz|tgz|tar|zip|maildir))+$"
)
_SERIAL = re.compile(r"[-_ .]*\(?\d[-_ .\d]*\)?$")
_JUNK = (
    "spam|spams|junk|junk ?(?:e ?)?mails?|bulk mail|spamverdacht|courrier ind.sirable|"
    "ind.sirables|pourriel|correo no deseado|posta indesiderata|ongewenste e mail|lixo eletr.nico|"
    "skr.ppost|\u0441\u043f\u0430\u043c|\u8ff7\u60d1\u30e1\u30fc\u30eb|\u5783\u573e\u90ae\u4ef6"
)
_PLAIN_NAMES: dict[Label, re.Pattern[str]] = {
    "ham": re.compile("ham|hams|(?:not|non|no) ?(?:spam|junk)"),
    "spam": re.compile(f"(?:(?:inbox|gmail) )?(?:{_JUNK})"),
}
_TRASH = re.compile(
    "(?:(?:inbox|gmail) )?(?:trash|bin|deleted(?: items| messages)?|papierkorb|corbeille|papelera)"
)


def _words(name: str) -> str:
    name = _SERIAL.sub("", _EXTENSIONS.sub("", name.lower()[:200]))
    return " ".join(re.split(r"[-_. \[\]]+", name)).strip()


def label_of(name: str) -> Label | None:
    """`spam.mbox`, `Junk`, `.INBOX.Spam` and `ham-2024` are plain; `spam-and-ham` is not."""
    words = _words(name)
    return next((label for label, names in _PLAIN_NAMES.items() if names.fullmatch(words)), None)


def is_trash(name: str) -> bool:
    return bool(_TRASH.fullmatch(_words(name)))
