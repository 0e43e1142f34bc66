"""Take out of a large page what would use up the limits and shows nothing, or nothing new."""

import re

SIZE_LIMIT = 1024 * 1024  # after the padding is gone

_COMMENT = re.compile(rb"<!--(?!-?>)(?s:.*?)(?:--!?>|\Z)")
_DATA = re.compile(rb"(data:[\w/+.;=-]{0,60},)[\w+/=%\s]{200,}+")
_SPACES = re.compile(rb"[ \t\r\n]{2,}+")
_BLANK_ELEMENT = re.compile(rb"<(\w{1,10}+)>(?>(?:\s|&nbsp;){0,20})</\1>")
# Neighbours with the same tag are shown or hidden alike, so one element can hold all their text.
_ALIKE = re.compile(rb"(<(\w{1,10}+)(?:\s[^<>]{0,500}+)?>)[^<]*+(?>(?:</\2>\s*+\1[^<]*+){3,})")
_SHORT_TAG = rb"<[^<>]{1,500}+>\s*+"
# The ends of a run of tags without text stay: they may close one element and open the next.
_RUN_OF_TAGS = re.compile(rb"(?>(?:%b)+)" % _SHORT_TAG)
_ENDS_OF_RUN = 60
_REMOVAL_LIMIT = 20_000  # of each kind of padding


def without_padding(data: bytes, most_tags: int) -> tuple[bytes, bool]:
    """Also return whether more than padding had to go."""
    data = _DATA.sub(rb"\1", data)
    data = _COMMENT.sub(
        lambda comment: comment[0] if b"{" in comment[0][:200] else b"", data, _REMOVAL_LIMIT
    )
    is_cut = False
    if data.count(b"<") > most_tags:
        is_cut = len(data) > 2 * SIZE_LIMIT
        data = _BLANK_ELEMENT.sub(b" ", data[: 2 * SIZE_LIMIT], _REMOVAL_LIMIT)
    if data.count(b"<") > most_tags:
        data = _ALIKE.sub(_as_one, data, most_tags)
    if data.count(b"<") > most_tags:
        before, data = data, _RUN_OF_TAGS.sub(_ends_of_run, data, most_tags)
        is_cut |= any(data.count(mark) < before.count(mark) for mark in (b"=", b"hidden"))
    if len(data) > SIZE_LIMIT:
        data = _SPACES.sub(b" ", data, _REMOVAL_LIMIT)
    return data, is_cut


def _as_one(run: re.Match[bytes]) -> bytes:
    start, name = run.groups()
    return start + run[0].replace(start, b"").replace(b"</%b>" % name, b" ")


def _ends_of_run(run: re.Match[bytes]) -> bytes:
    text = run[0]
    if text.count(b"<") <= 2 * _ENDS_OF_RUN:
        return text
    start = len(text) - len(text.split(b"<", _ENDS_OF_RUN + 1)[-1]) - 1
    end = len(text.rsplit(b"<", _ENDS_OF_RUN)[0])
    return text[:start] + text[end:]
