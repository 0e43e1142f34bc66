"""The marks that filters and gateways put into a subject. They are no evidence of anything."""

import re

from mailfilter.message.decoding import decode_field
from mailfilter.message.header import FIELD_VALUE, end_of_header

_DOUBT = (
    r"possibl[ey]|probabl[ey]|suspect(?:ed)?|likely|maybe|potential|posible|possibile|mogelijke?"
)
_WORD = (
    r"spam(?:assassin|-?verdacht|verdaechtig|my)?|junk(?: ?e?-?mail)?|bulk|uce|ube|caution|"
    r"suspicious(?: message)?|(?:norton )?anti-?spam|pmx:#*+|"
    r"phish(?:ing)?|virus|infected|unchecked|disarmed|quarantined?|graymail|greymail|massmail|"
    r"marketing|blacklisted|pourriel|ext|extern(?:al|e|o)?(?: (?:e-?mail|mail|sender))?"
)
_DETAIL = (
    r"[ :?!=_()/-]*+(?:(?:low|med|medium|high|score|suspected|[0-9.,]++%?)[ :?!=_()/-]*+){0,3}"
)
_INSIDE = rf"[ ?!-]*+(?:(?:{_DOUBT})[ _-]*+)?(?:{_WORD}){_DETAIL}"
_MARKS = r"*+#=!%_~"
_TAG = (
    rf"[{_MARKS}]{{0,9}} ?[\[{{(<]{{1,2}}[{_MARKS}]*+{_INSIDE}[{_MARKS}]*+[\]}})>]{{1,2}}"
    rf"(?: ?[{_MARKS}]++(?!\S))?"
    rf"|[{_MARKS}]++{_INSIDE}[{_MARKS}]++(?: ?\([0-9.]++\))?(?: ?[0-9.]++ ?[{_MARKS}]++)?"
    rf"|(?:(?:{_DOUBT})[ _-])?(?:spam|junk|external)(?:-(?:low|med|high))?(?: ?\([0-9.]++\))?\??:"
)
# At the start, or after the Re: or Fwd: of an answer to tagged mail.
_TAGGED = re.compile(rf"\s*+((?:\w{{2,4}}: ?){{0,4}}?)(?:(?:{_TAG}):?\s*+)+", re.I | re.ASCII)
_SUBJECT = re.compile(rb"(?i)\nsubject[ \t]*:(%b)" % FIELD_VALUE)
_ANY_TAG = re.compile(r"\s*([\[{(<*+#=!]+[^\]})>*+#=!]{1,40}[\]})>*+#=!]+)")


def untagged(subject: str) -> str:
    for _ in range(4):  # each answer in a thread may have got its own
        if not (found := _TAGGED.match(subject, 0, 300)):
            break
        subject = found[1] + subject[found.end() :]
    return subject


def subject_tag(raw: bytes) -> str | None:
    """Anything in brackets or stars that a message's subject starts with, without its numbers."""
    subject = _SUBJECT.search(b"\n" + raw[: end_of_header(raw)])
    text = decode_field(" ".join(subject[1][:500].decode("latin-1").split())) if subject else ""
    found = _ANY_TAG.match(text)
    return re.sub(r"[0-9][0-9.,]*", "N", found[1]) if found else None
