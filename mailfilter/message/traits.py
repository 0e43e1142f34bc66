"""Facts about a message as a whole: its build, and how sender, links and signatures agree.

Each fact is a short phrase, because `explain` shows it as it is.
"""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from mailfilter.message.domains import registered_domain
from mailfilter.message.folding import disguises, fold
from mailfilter.message.html import LINK_LIMIT
from mailfilter.message.parse import Mail

_ADDRESS = re.compile(r"@([\w.-]+)")
_URL = re.compile(r"https?://[^\s<>\"']+")
_HOST = re.compile(r"\s*(?:https?:)?//(?:[^/?#@]*@)?([^/?#:\s]*)", re.I)
_NAMED_HOST = re.compile(r"(?:^|//|@|\s)((?:[a-z0-9-]+\.)+[a-z]{2,})(?:[/\s\"]|$)")
_SIGNER = re.compile(r"(?:^|;)\s*d\s*=\s*([\w.-]+)")
_SHAPES = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", "a" * 26 + "A" * 26 + "9" * 10
)
_LITTLE_TEXT = 64  # characters
_HIDDEN_AMOUNTS = (300, 1000, 3000)  # the first spares the preview line of a newsletter
_NOT_CAPITALS = bytes(b for b in range(256) if not bytes([b]).isupper())
_NOT_DIGITS = bytes(b for b in range(256) if not bytes([b]).isdigit())


def host_of(url: str) -> str:
    found = _HOST.match(url, 0, 300)
    return found[1].lower() if found else ""


def links(mail: Mail) -> list[tuple[str, str]]:
    if mail.page and mail.page.links:
        return mail.page.links
    return [(url[0], "") for url in islice(_URL.finditer(mail.text, 0, 20_000), LINK_LIMIT)]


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
    low = 2 ** int(number).bit_length() // 2
    return str(low) if low < 2 else f"{low}-{2 * low - 1}"


def build(mail: Mail) -> Iterator[str]:
    """How the message is put together."""
    yield from (f"has {name}" for name in mail.fields)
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
    yield from (f"{first} before {second}" for first, second in pairwise(mail.fields))
    if identifier := mail.raw("message-id"):
        shape = identifier.partition("@")[0][:60].translate(_SHAPES)
        yield "message-id like " + re.sub(r"[aA9]+", "x", shape)
        yield "message-id like " + re.sub(
            r"[aA9]+", lambda run: f"{''.join(sorted(set(run[0])))}({len(run[0])})", shape
        )
    if date := mail.raw("date"):
        yield "date like " + date[:60].translate(_SHAPES).replace(" 9 ", " 99 ")
        yield "time zone " + date.rpartition(":")[2][2:20].strip()
    if boundary := mail.raw("content-type").partition("boundary=")[2]:
        yield "boundary like " + re.sub(r"[aA9]+", "x", boundary[:70].translate(_SHAPES))
    for name in ("from", "to"):
        if value := mail.raw(name):
            yield f"{name} like " + re.sub(r"[aA9 .-]+", "x", value[:80].translate(_SHAPES))[:12]


def sender_looks(mail: Mail) -> Iterator[str]:
    """What the sender's name and address look like."""
    name, _, address = mail.header("from").rpartition("<")
    local, _, domain = address.strip("> ").lower().partition("@")
    if domain:
        yield f"sender name of {band(len(name))} characters"
        yield f"sender mailbox of {band(len(local))} characters"
        yield f"sender site of {band(len(registered_domain(domain)))} characters"
        yield f"sender domain has {domain.count('.')} dots"
        yield f"sender domain ends in .{domain.rpartition('.')[2][:24]}"
        yield f"dkim signatures {len(mail.fields.get('dkim-signature', ()))}"


def agreement(mail: Mail, targets: list[tuple[str, str]]) -> Iterator[str]:
    """Whether the sender's domain turns up where it should; `targets` are link hosts and texts."""
    sender = _domain_of_address(mail.raw("from"))
    if sender:
        yield f"sender site {sender}"
        name = mail.header("from").rpartition("<")[0].lower()[:200]
        if named := _NAMED_HOST.search(name):
            yield _versus("address in display name", registered_domain(named[1]) == sender)
        elif words := re.findall(r"\w{3,}", name):
            address = mail.raw("from").rpartition("<")[2].lower()
            yield _versus("display name", any(word in sender for word in words))
            if not any(word in address for word in words):
                yield "display name is unrelated to the address"
        for field in ("reply-to", "sender", "message-id", "to"):
            if other := _domain_of_address(mail.raw(field)):
                yield _versus(field, other == sender)
        signers = {
            registered_domain(d)
            for value in mail.fields.get("dkim-signature", ())
            for d in _SIGNER.findall(value)
        }
        yield _versus("dkim signer", sender in signers) if signers else "no dkim signature"
    linked = [registered_domain(host) for host, _ in targets if host]
    if linked:
        yield f"links to {band(len(set(linked)))} sites"
        if sender:
            yield f"{_how_many(linked.count(sender), len(linked))} links go to the sender"
    for host, label in targets:
        if host.replace(".", "").isdigit():
            yield "link to an ip address"
        if host and "." in label and (shown := _NAMED_HOST.search(label.strip().lower())):
            yield "link text names " + (
                "its target"
                if registered_domain(shown[1]) == registered_domain(host)
                else "another site"
            )


def _domain_of_address(value: str) -> str:
    domains = _ADDRESS.findall(value)
    return registered_domain(domains[-1]) if domains else ""


def _how_many(count: int, of: int) -> str:
    if count == of:
        return "all"
    return "some" if count else "no"


def _versus(what: str, same: bool) -> str:
    return f"{what} {'matches' if same else 'differs from'} the sender"
