"""Facts about a message as a whole: its build, its measurements and its links.

Each fact is a short phrase, because `explain` shows it as it is.
"""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from mailfilter.message.domains import registered_domain
from mailfilter.message.folding import disguises, fold
from mailfilter.message.html import LINK_LIMIT
from mailfilter.message.parse import Mail

_URL = re.compile(r"https?://[^\s<>\"']+")
_HOST = re.compile(r"\s*(?:https?:)?//(?:[^/?#@]*@)?([^/?#:\s]*)", re.I)
NAMED_HOST = re.compile(r"(?:^|//|@|\s)((?:[a-z0-9-]+\.)+[a-z]{2,})(?:[/\s\"]|$)")
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z0-9]+")
_NAME_OR_HOST = re.compile(r"[A-Za-z0-9 .-]+")
_SHAPES = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", "a" * 26 + "A" * 26 + "9" * 10
)
_BANDS = ["0", "1", *(f"{2**power}-{2 ** (power + 1) - 1}" for power in range(1, 32))]
_SHAPED_LINKS = 6  # the links of one message are mostly alike
_LITTLE_TEXT = 64  # characters
_HIDDEN_AMOUNTS = (300, 1000, 3000)  # the first spares the preview line of a newsletter
_NOT_CAPITALS = bytes(b for b in range(256) if not bytes([b]).isupper())
_NOT_DIGITS = bytes(b for b in range(256) if not bytes([b]).isdigit())


class Link(NamedTuple):
    target: str
    host: str
    label: str


def host_of(url: str) -> str:
    found = _HOST.match(url, 0, 300)
    return found[1].lower() if found else ""


def links(mail: Mail) -> list[Link]:
    if mail.page and mail.page.links:
        return [Link(target, host_of(target), label) for target, label in mail.page.links]
    found = islice(_URL.finditer(mail.text, 0, 20_000), LINK_LIMIT)
    return [Link(url[0], host_of(url[0]), "") for url in found]


def measurements(mail: Mail, text: str) -> dict[str, float]:
    """Numbers about a message, given its folded text."""
    data = text.encode("ascii", "replace")
    return {
        "text length": len(text),
        "subject length": len(mail.header("subject")),
        "percent capitals": 100 * len(data.translate(None, _NOT_CAPITALS)) / (len(data) or 1),
        "percent digits": 100 * len(data.translate(None, _NOT_DIGITS)) / (len(data) or 1),
        "exclamation marks": text.count("!"),
        "recipients": mail.raw("to").count("@") + mail.raw("cc").count("@"),
    }


def band(number: float) -> str:
    """The range from one power of two to the next that a number lies in."""
    return _BANDS[int(number).bit_length()]


def build(mail: Mail) -> Iterator[str]:
    """How the message is put together."""
    yield from [f"has {name}" for name in mail.fields]
    yield "parts " + " ".join(part.content_type for part in mail.parts[:6])
    for part in mail.parts:
        yield f"part {part.content_type}"
        yield f"part {part.content_type} {part.charset} {part.encoding}".strip()
    for name in ("subject", "from"):
        value = mail.header(name)
        yield from (f"{name} has {trick}" for trick in disguises(value))
        if " " * 4 in value:
            yield f"{name} is padded with spaces"
        if not value.isascii():
            yield f"{name} is not plain ascii"
    yield from (f"text has {trick}" for trick in disguises(mail.text[:3000]))


def suspicions(mail: Mail, text: str) -> Iterator[str]:
    """What may count against a message and never for it: any sender can add it for nothing."""
    for part in mail.attachments:
        yield f"attachment {part.content_type}"
        if part.filename:
            yield "attachment ." + part.filename.rpartition(".")[2].lower()[:12]
        if len(text) < _LITTLE_TEXT:
            yield f"little text beside {part.content_type}"
    if mail.page and mail.page.images and len(text) < _LITTLE_TEXT:
        yield "little text beside html images"
    yield from (f"runs into the limit on {name}" for name in sorted(mail.limits))
    if mail.page:
        hidden = len(fold(" ".join(mail.page.hidden), _HIDDEN_AMOUNTS[-1] + 1))
        yield from (f"hides over {n} characters" for n in _HIDDEN_AMOUNTS if hidden > n)


def shapes(mail: Mail) -> Iterator[str]:
    """The patterns that give away the program that wrote the header."""
    yield from [f"{first} before {second}" for first, second in pairwise(mail.fields)]
    if identifier := mail.raw("message-id"):
        shape = identifier.partition("@")[0][:60].translate(_SHAPES)
        yield "message-id like " + shape_of(shape)
        yield "message-id like " + _LETTERS_AND_DIGITS.sub(_kinds_and_length, shape)
    if date := mail.raw("date"):
        yield "date like " + date[:60].translate(_SHAPES).replace(" 9 ", " 99 ")
        yield "time zone " + date.rpartition(":")[2][2:20].strip()
    if boundary := mail.raw("content-type").partition("boundary=")[2]:
        yield "boundary like " + shape_of(boundary[:70])
    for name in ("from", "to"):
        if value := mail.raw(name):
            yield f"{name} like " + _NAME_OR_HOST.sub("x", value[:80])[:12]


def _kinds_and_length(run: re.Match[str]) -> str:
    return f"{''.join(sorted(set(run[0])))}({len(run[0])})"


def shape_of(text: str) -> str:
    """Its punctuation, with an x for each run of letters and digits."""
    return _LETTERS_AND_DIGITS.sub("x", text)


def linking(mail: Mail, links: list[Link]) -> Iterator[str]:
    """How many links and images there are, and what the links look like."""
    targets = list(dict.fromkeys(link.target for link in links))
    if mail.page:
        yield f"{band(len(targets))} links"
        yield f"{band(len(mail.page.images))} images"
    if sites := {registered_domain(link.host) for link in links if link.host}:
        yield f"links to {band(len(sites))} sites"
    for target in targets[:_SHAPED_LINKS]:
        yield f"link of {band(len(target))} characters"
        yield "link like /" + shape_of(target[:120].partition("//")[2].partition("/")[2])[:8]
    for _, host, label in links:
        if host.replace(".", "").isdigit():
            yield "link to an ip address"
        if host and "." in label and (shown := NAMED_HOST.search(label.strip().lower())):
            is_honest = registered_domain(shown[1]) == registered_domain(host)
            yield f"link text names {'its target' if is_honest else 'another site'}"
