"""Who a message says that it is from, and what it answers. Nothing here is proof."""

import re
from email.utils import getaddresses
from functools import lru_cache
from typing import NamedTuple

from mailfilter.addresses import normal
from mailfilter.message.header import FIELD_VALUE, HEADER_LIMIT, split_header, without_envelope
from mailfilter.message.parse import Mail

_MESSAGE_ID = re.compile(r"<([^<>\s]+)>")
# As mail clients do, we take any name before it. The `email` module refuses some, as with an @.
_SOLE_ADDRESS = re.compile(r'(?:"[^"\\]*+"\s*+|[^<>,;"(]*+)<([\w.+=-]++@[\w.-]++)>\s*+')
_SUBJECT_LIMIT = 200  # characters
_VALUE_LIMIT = 20_000  # characters; enough for some hundred addresses
_MOST_ANSWERED = 20  # ids
_FIELD = re.compile(rb"(?m)^([!-9;-~]++)[ \t]*+:(%b)" % FIELD_VALUE)
# As SpamAssassin, amavis, rspamd, bogofilter and DSPAM mark spam.
_FLAG_OF_OTHER_FILTER = re.compile(
    rb"\n(?:x-spam(?:-flag|-status)?: *+(?:yes|true)|x-spamd-result: *+default: *+true|"
    rb"x-rspamd-action: *+(?:add header|rewrite subject|reject)|"
    rb"x-(?:bogosity|dspam-result): *+spam)"
)

Fields = dict[str, list[str]]


class Heading(NamedTuple):
    authors: tuple[str, ...] = ()  # the addresses in From
    subject: str = ""
    answers: tuple[str, ...] = ()  # message ids
    is_list_post: bool = False

    @property
    def author(self) -> str:
        """Empty if there are several: nobody can tell which the reader will see."""
        return self.authors[0] if len(self.authors) == 1 else ""


def heading_of(mail: Mail) -> Heading:
    answered = message_ids(mail.raw("in-reply-to")) + message_ids(mail.raw("references"))[::-1]
    is_post = "list-id" in mail.fields or "list-post" in mail.fields
    return Heading(
        addresses_in(", ".join(mail.fields.get("from", ()))),
        " ".join(mail.header("subject").split())[:_SUBJECT_LIMIT],
        tuple(dict.fromkeys(answered))[:_MOST_ANSWERED],
        is_post or mail.raw("precedence").lower() == "list",
    )


def message_ids(value: str) -> list[str]:
    return _MESSAGE_ID.findall(value)


@lru_cache(128)
def addresses_in(value: str) -> tuple[str, ...]:
    """Of a header value held as Latin-1. Each is there once, in its normal form."""
    text = value.encode("latin-1").decode(errors="replace")
    if sole := _SOLE_ADDRESS.fullmatch(text):
        return (normal(sole[1]),)
    try:
        pairs = getaddresses([text])
    except RecursionError:  # comments within comments
        return ()
    return tuple(dict.fromkeys(normal(address) for _, address in pairs if "@" in address))


def all_fields(raw: bytes) -> Fields:
    """By lower-case name, unfolded, as Latin-1. Unlike a Mail, it has what our own side added."""
    header, _ = split_header(without_envelope(raw[:HEADER_LIMIT]).replace(b"\r\n", b"\n"))
    found: Fields = {}
    for name, value in _FIELD.findall(header):
        text = b" ".join(value.split()).decode("latin-1")
        found.setdefault(name.decode().lower(), []).append(text)
    return found


def first(fields: Fields, name: str) -> str:
    return fields.get(name, [""])[0][:_VALUE_LIMIT]


def addresses_of(fields: Fields, *names: str) -> tuple[str, ...]:
    values = (value for name in names for value in fields.get(name, ()) if value)
    return addresses_in(", ".join(values)[:_VALUE_LIMIT])


def is_flagged_by_other_filter(raw: bytes) -> bool:
    header = raw[:HEADER_LIMIT].partition(b"\r\n\r\n")[0]
    return bool(_FLAG_OF_OTHER_FILTER.search(b"\n" + header.lower()))
