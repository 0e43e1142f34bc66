"""The form of a message that is the same in the proxy and in the mailbox it ends up in.

Identity and features are both computed from this form alone. It keeps the header fields that
senders write, and the body as far as an excerpt has it.
"""

import hashlib
import re

from mailfilter.message.decoding import pieces_of_field
from mailfilter.message.excerpt import excerpt_of
from mailfilter.message.header import FIELD_VALUE, split_header, without_envelope
from mailfilter.message.parts import FIELD_LIMIT
from mailfilter.message.tagging import without_our_tag
from mailfilter.message.tags import untagged

IDENTITY_LIMIT = 512 * 1024  # bytes of the body

# A list of what to keep, because there is no end to what MTAs, milters and mail stores add.
SENDER_FIELDS = (
    "from|sender|reply-to|to|cc|subject|date|message-id|in-reply-to|references|organization|"
    "mime-version|content-(?:type|transfer-encoding|disposition|language|description|class)|"
    "dkim-signature|domainkey-signature|user-agent|x-mailer|x-mimeole|x-priority|"
    "x-msmail-priority|importance|precedence|errors-to|mail-followup-to|thread-(?:index|topic)|"
    "list-(?:id|unsubscribe|unsubscribe-post|subscribe|post|help|archive)|feedback-id|"
    "auto-submitted|disposition-notification-to|x-report-abuse|x-complaints-to"
)
_SENDER_FIELD = re.compile(
    rb"\n(" + SENDER_FIELDS.encode() + rb")[ \t]*+:[ \t]*+(" + FIELD_VALUE + rb")", re.IGNORECASE
)
# What Postfix and Exim append when a local client left it out.
_SUPPLIED = re.compile(
    rb"Message-Id: <(?:\d{14}\.\w+|[0-9B-Zb-z]{12,20}|E\w{6}-\w{6,11}-\w{2,4})@[^>]+>"
    rb"|Date: \w{3}, \d\d? \w{3} \d{4} [\d:]{8} [-+]\d{4} \(\S+\)"
)
_BARE_FROM = re.compile(rb"From: [^\s<]+")
_BARE_CR = re.compile(rb"\r(?![\r\n])")
_BARE_CR_LIMIT = 5000  # further ones are dropped, which is quicker
_QUOTED_FROM = re.compile(rb"\n>+From ")
# Postfix's SMTP and LMTP clients break a line after 998 bytes, and go on after a space.
_BROKEN_LINE = re.compile(rb"\n (?<=\n[^\n]{998}\n )")
_SUBJECT = re.compile(rb"(?i)(\nsubject: )(.*)")


def canonical(raw: bytes) -> bytes:
    message = without_envelope(excerpt_of(raw))
    if b"\r" in message:  # Postfix drops the CRs before a line end, and makes a space of another
        message = _BARE_CR.sub(b" ", message, _BARE_CR_LIMIT).replace(b"\r", b"")
    header, body = split_header(_BROKEN_LINE.sub(b"", b"\n" + message)[1:])
    found = _SENDER_FIELD.findall(b"\n" + without_our_tag(header))  # mail stores refold lines
    fields = [b"%b: %b\n" % (name, b" ".join(value.split())) for name, value in found]
    _drop_supplied(fields)
    body = b"\n" + body.lstrip(b"\n")
    if b"\n>" in body:  # mbox dialects disagree on quoting, so none of it counts
        body = _QUOTED_FROM.sub(b"\nFrom ", body)
    return b"".join(fields) + (body.rstrip() or b"\n")


def _drop_supplied(fields: list[bytes]) -> None:
    if len(fields) > 1 and _BARE_FROM.fullmatch(fields[-1][:-1]) and _SUPPLIED.match(fields[-2]):
        fields.pop()
    while fields and _SUPPLIED.match(fields[-1]):
        fields.pop()


def identity(form: bytes) -> bytes:
    """Name a message, given its canonical form. A tag in its subject makes no other of it."""
    header, body = split_header(form)
    header = _SUBJECT.sub(_plain_subject, b"\n" + header, 1)[1:]
    return hashlib.sha256(header + body[:IDENTITY_LIMIT].rstrip()).digest()[:16]


def _plain_subject(field: re.Match[bytes]) -> bytes:
    """Tagging may encode the subject anew, so only its bytes count, less the spaces."""
    pieces = pieces_of_field(field[2][: 2 * FIELD_LIMIT].decode("latin-1"))
    subject = untagged(b"".join(data for data, _ in pieces).decode("latin-1"))
    return field[1] + subject.replace(" ", "").encode("latin-1")
