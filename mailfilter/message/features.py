"""What the model sees of a message: which texts are read, how much of each, and how strongly.

A change to the features needs a new FEATURE_VERSION in `model/version.py` and a new starter.
"""

import re

import numpy as np

from mailfilter.message import sender, traits
from mailfilter.message.folding import fold
from mailfilter.message.hashing import (
    AGAINST,
    FAINT,
    PAIR,
    PLAIN,
    WORD,
    Features,
    Field,
    distinct,
    hash_facts,
    tokenize,
)
from mailfilter.message.parse import Mail

_TEXT, _TEXT_END, _GROUPED, _OPENING, _LINK_TEXT = 6000, 700, 2000, 500, 300  # characters
_HEADERS = (
    "from", "reply-to", "to", "cc", "x-mailer", "user-agent", "x-mimeole", "x-priority",
    "x-msmail-priority", "importance", "organization", "content-language", "mime-version",
)  # fmt: skip
_STEADY_DKIM_TAGS = re.compile(r"(?:^|;)\s*([acdhqs]\s*=[^;]*)")


def evidence(mail: Mail) -> tuple[list[Field], list[str], list[str]]:
    """The texts to cut into words, the facts that count whole, and those that count against."""
    subject, body = _subject(mail), fold(mail.text, _TEXT, _TEXT_END)
    text = f"{subject.text} {body}".lower()
    fields = [
        Field("text", text, WORD, PAIR, _GROUPED),
        Field("opening", text[:_OPENING], PLAIN, FAINT),
        subject,
    ]
    texts = {name: mail.header(name) for name in _HEADERS if name in mail.fields}
    texts["message-id"] = mail.raw("message-id").rpartition("@")[2]
    fields += (Field(name, fold(text, 200).lower()) for name, text in texts.items() if text)
    signatures = ";".join(mail.fields.get("dkim-signature", ())[:4]).lower()
    fields.append(
        Field("dkim", " ".join(_STEADY_DKIM_TAGS.findall(signatures)).replace(":", " ")[:800])
    )
    links = traits.links(mail)
    hosts = [link.host for link in links]
    fields.append(Field("link", _joined(hosts)))
    if mail.page:
        labels = " ".join(dict.fromkeys(link.label for link in links))
        fields.append(Field("link text", fold(labels, _LINK_TEXT).lower(), PLAIN, FAINT))
        fields.append(Field("image", _joined([traits.host_of(url) for url in mail.page.images])))
    facts = [
        *traits.build(mail),
        *traits.shapes(mail),
        *traits.linking(mail, links),
        sender.address_fact(mail),
        *sender.looks(mail),
        *sender.mentions(mail, text),
        *sender.agreement(mail, hosts),
    ]
    facts += (
        f"{name} {traits.band(value)}" for name, value in traits.measurements(mail, body).items()
    )
    return fields, facts, list(traits.suspicions(mail, body))


def features(mail: Mail) -> Features:
    fields, facts, suspicions = evidence(mail)
    tokens = tokenize(fields)
    found = [tokens.words, tokens.pairs, tokens.groups, hash_facts(facts)]
    if suspicions:
        found.append(hash_facts(suspicions, AGAINST))
    return distinct(np.concatenate(found))


def words_of_subject(mail: Mail) -> Features:
    """Some of its features."""
    return distinct(tokenize([_subject(mail)]).words)


def _subject(mail: Mail) -> Field:
    return Field("subject", fold(mail.header("subject"), 200).lower(), grouped=200)


def _joined(hosts: list[str]) -> str:
    return " ".join(dict.fromkeys(hosts))[:600]
