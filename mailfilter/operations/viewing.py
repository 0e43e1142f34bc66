"""A message as plain text for a person to look at, with the words that counted marked."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from mailfilter.message import traits
from mailfilter.message.canonical import canonical
from mailfilter.message.decoding import decode, decode_field
from mailfilter.message.domains import registered_domain
from mailfilter.message.folding import fold
from mailfilter.message.hashing import Field, tokenize
from mailfilter.message.header import split_header, without_envelope
from mailfilter.message.html import BREAK
from mailfilter.message.parse import Mail, parse
from mailfilter.model.clues import Clue

_TEXT_LIMIT, _HIDDEN_LIMIT, _HEADER_LIMIT, _TARGET_LIMIT = 20_000, 5000, 30_000, 500  # characters
_MARKED_WORDS = 30
_LEAST_MARKED, _STRONG = 0.1, 0.4  # of the strongest word's share
_NAMED_HOST = re.compile(r"(?i)\b(?:[a-z0-9-]{1,63}\.){1,5}[a-z]{2,20}\b")


class Piece(NamedTuple):
    text: str
    share: float = 0  # of the log odds, for the word wherever it stands; 0 if it is not marked
    is_strong: bool = False


class Link(NamedTuple):
    label: str
    target: str
    host: str
    misleads: bool  # its label names another site


@dataclass(frozen=True)
class View:
    author: str
    subject: list[Piece]
    text: list[Piece]
    is_cut: bool
    hidden: str
    links: list[Link]
    pictures: list[str]  # the hosts that they would be fetched from
    attachments: list[tuple[str, str]]  # name and type
    header: str


def view(raw: bytes, clues: list[Clue]) -> View:
    mail, shares = parse(canonical(raw)), _shares_of_words(clues)
    text, page = _in_paragraphs(mail), mail.page
    header = split_header(without_envelope(raw).replace(b"\r\n", b"\n"))[0]
    return View(
        mail.header("from"),
        _marked(" ".join(mail.header("subject").split()), shares),
        _marked(text[:_TEXT_LIMIT], shares),
        len(text) > _TEXT_LIMIT,
        fold("".join(page.hidden), _HIDDEN_LIMIT) if page else "",
        list(dict.fromkeys(map(_link, traits.links(mail)))),
        list(dict.fromkeys(filter(None, map(traits.host_of, page.images)))) if page else [],
        [(decode_field(each.filename), each.content_type) for each in mail.attachments],
        decode(header[:_HEADER_LIMIT], None),
    )


def _in_paragraphs(mail: Mail) -> str:
    text = mail.text[: 50 * _TEXT_LIMIT]
    if mail.page:
        blocks = (fold(block, _TEXT_LIMIT + 1) for block in text.split(BREAK) if block.strip())
        return "\n".join(filter(None, blocks))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, text.splitlines()))).strip("\n")


def _words(text: str) -> list[tuple[int, int]]:
    """Where the model's words start and end."""
    words = tokenize([Field("text", text)])
    return list(zip((words.starts - 1).tolist(), (words.ends - 1).tolist(), strict=True))


def _shares_of_words(clues: list[Clue]) -> dict[str, float]:
    """Of the strongest. A pair of words gives half of its share to each."""
    shares: dict[str, float] = defaultdict(float)
    for clue in clues:
        if clue.field in ("text", "opening", "subject"):
            words = re.findall(r"[^\W_\u0e00-\u0eff\u2e80-\uffff]+|\S", clue.text)
            for word in words:
                shares[word] += clue.share / len(words)
    strongest = sorted(filter(str.isalnum, shares), key=lambda word: -abs(shares[word]))
    return {word: shares[word] for word in strongest[:_MARKED_WORDS]}


def _marked(text: str, shares: dict[str, float]) -> list[Piece]:
    most, pieces, done = max(map(abs, shares.values()), default=0), list[Piece](), 0
    for start, end in _words(text) if most else ():
        share = shares.get(fold(text[start:end], 100).lower(), 0)
        if abs(share) >= _LEAST_MARKED * most:
            word = Piece(text[start:end], share, abs(share) >= _STRONG * most)
            pieces += Piece(text[done:start]), word
            done = end
    return [piece for piece in (*pieces, Piece(text[done:])) if piece.text]


def _link(link: traits.Link) -> Link:
    label = fold(link.label, 200)
    named = _NAMED_HOST.search(label)
    misleads = bool(
        named and link.host and registered_domain(named[0].lower()) != registered_domain(link.host)
    )
    return Link(label, link.target[:_TARGET_LIMIT], link.host, misleads)
