"""The form of a message that is the same in the proxy and in the mailbox it ends up in.

Identity and features are both computed from this form alone, so two messages with one identity
always score alike. It keeps the header fields that senders write and the start of the body.
"""

import hashlib
import re

HEADER_LIMIT = 128 * 1024
BODY_LIMIT = 512 * 1024
# What a caller must hold of a message. Line ends may double its size, and one side adds headers.
READ_LIMIT = 2 * (HEADER_LIMIT + BODY_LIMIT)

# A list of what to keep, because there is no end to what MTAs, milters and mail stores add.
SENDER_FIELDS = (
    "from|sender|reply-to|to|cc|subject|date|message-id|in-reply-to|references|organization|"
    "mime-version|content-(?:type|transfer-encoding|disposition|language|description|class)|"
    "dkim-signature|domainkey-signature|user-agent|x-mailer|x-mimeole|x-priority|"
    "x-msmail-priority|importance|precedence|errors-to|mail-followup-to|thread-(?:index|topic)|"
    "list-(?:id|unsubscribe|unsubscribe-post|subscribe|post|help|archive)|feedback-id|"
    "auto-submitted|disposition-notification-to|x-report-abuse|x-complaints-to"
)

# Groups are atomic, never possessive: CPython before 3.11.5 matches a possessive group wrongly.
FIELD_VALUE = rb"[^\n]*+(?>(?:\n[ \t][^\n]*+)*)"
# Like Postfix, we allow space before the colon and end the header at the first other odd line.
_HEADER = re.compile(rb"(?>(?:[!-9;-~]++[ \t]*+:" + FIELD_VALUE + rb"(?:\n|\Z))*)")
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


def split_header(message: bytes) -> tuple[bytes, bytes]:
    """Cut a message or MIME part with LF line ends into its header fields and what follows."""
    fields = _HEADER.match(message, 0, HEADER_LIMIT)
    end = fields.end() if fields else 0
    return message[:end], message[end:]


def without_envelope(raw: bytes) -> bytes:
    """Drop the byte order mark and the mbox `From ` line that a saved message may start with."""
    raw = raw.removeprefix(b"\xef\xbb\xbf")
    if raw.startswith(b"From ") and not _is_field(raw):
        return raw.partition(b"\n")[2]
    return raw


def _is_field(raw: bytes) -> bool:
    return raw[4:80].lstrip(b" \t").startswith(b":")


def canonical(raw: bytes) -> bytes:
    message = without_envelope(raw[:READ_LIMIT])
    if b"\r" in message:  # Postfix drops the CRs before a line end, and makes a space of another
        message = _BARE_CR.sub(b" ", message, _BARE_CR_LIMIT).replace(b"\r", b"")
    header, body = split_header(message)
    found = _SENDER_FIELD.findall(b"\n" + header)  # mail stores refold lines
    fields = [b"%b: %b\n" % (name, b" ".join(value.split())) for name, value in found]
    _drop_supplied(fields)
    body = b"\n" + body.lstrip(b"\n")
    if b">From " in body:  # mbox dialects disagree on quoting, so none of it counts
        body = _QUOTED_FROM.sub(b"\nFrom ", body)
    return b"".join(fields) + (body[:BODY_LIMIT].rstrip() or b"\n")


def _drop_supplied(fields: list[bytes]) -> None:
    if len(fields) > 1 and _BARE_FROM.fullmatch(fields[-1][:-1]) and _SUPPLIED.match(fields[-2]):
        fields.pop()
    while fields and _SUPPLIED.match(fields[-1]):
        fields.pop()


def identity(form: bytes) -> bytes:
    """Name a message, given its canonical form."""
    return hashlib.sha256(form).digest()[:16]
