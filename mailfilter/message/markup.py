"""Make HTML of any size and shape cheap to parse, without changing what its reader sees.

The HTML5 algorithm is quadratic in the depth of elements and in the attributes of one.
"""

import re

TAG_LIMIT = 5000  # in all HTML of one message
SIZE_LIMIT = 1024 * 1024  # after the padding is gone
_ATTRIBUTE_LIMIT = 100
_HARMLESS_SIZE = 24 * 1024  # the most attributes that fit take 50 ms
_PADDED_SIZE = 128 * 1024  # looking for padding in less would cost more than it saves

_COMMENT = re.compile(rb"<!--(?!-?>)(?s:.*?)(?:--!?>|\Z)")
_DATA = re.compile(rb"(data:[\w/+.;=-]{0,60},)[\w+/=%\s]{200,}+")
_SPACES = re.compile(rb"[ \t\r\n]{2,}+")
_BLANK_ELEMENT = re.compile(rb"<(\w{1,10}+)>(?>(?:\s|&nbsp;){0,20})</\1>")
_SHORT_TAG = rb"<[^<>]{1,500}+>\s*+"
# The ends of a run of tags without text stay: they may close one element and open the next.
_RUN_OF_TAGS = re.compile(rb"(?>(?:%b)+)" % _SHORT_TAG)
_ENDS_OF_RUN = 60
_REMOVAL_LIMIT = 20_000  # of each kind of padding
_ATTRIBUTE = rb"""[\s/]*+[^\s/>][^\s/>=]*+(?>\s*+=\s*+(?>"[^"]*+"|'[^']*+'|[^\s>]*+))?"""
_CROWDED_TAG = re.compile(
    rb"<(/?[A-Za-z][^\s/>]{0,99}+)(?>%b){%d}[^>]*+" % (_ATTRIBUTE, _ATTRIBUTE_LIMIT)
)
# The parser reopens unclosed formatting elements in every later block, which multiplies them, and
# it walks a whole <select> for each option. Under unknown names (<x-a>) they are plain elements.
_RENAMED = "a|b|i|s|u|big|code|em|font|nobr|select|small|strike|strong|tt"
_BEFORE_RENAMED = rb"(?=[abcefinstu])(?=(?:%b)[\s>/])" % _RENAMED.encode()
_COSTLY_START = re.compile(b"<" + _BEFORE_RENAMED, re.IGNORECASE)
_COSTLY_END = re.compile(b"</" + _BEFORE_RENAMED, re.IGNORECASE)
# Each further one adds its attributes to the first.
_ROOT = re.compile(rb"<(?=(?:html|body)[\s/])", re.IGNORECASE)
_ROOT_LIMIT = 8


def tag_in_tree(name: str) -> str:
    return f"x-{name}" if name in _RENAMED.split("|") else name


def tamed(data: bytes, most_tags: int) -> tuple[bytes, int, bool]:
    """Return it, how many tags it has, and whether anything that might show was cut off."""
    tags, is_cut = data.count(b"<"), False
    if len(data) > _PADDED_SIZE or tags > most_tags:
        data, is_cut = _without_padding(data, most_tags)
        tags, is_cut = data.count(b"<", 0, SIZE_LIMIT), is_cut or len(data) > SIZE_LIMIT
        data = data[:SIZE_LIMIT]
    if tags > most_tags:
        data = data[: -len(data.split(b"<", most_tags + 1)[-1]) - 1]
        tags, is_cut = most_tags, True
    if len(data) > _HARMLESS_SIZE:
        data, crowded = _CROWDED_TAG.subn(rb"<\1", data)
        is_cut |= crowded > 0
        if crowded and (again := _CROWDED_TAG.search(data)):  # a quote went with the attributes
            data = data[: again.start()]
        if len(roots := _ROOT.split(data)) > _ROOT_LIMIT:
            data = b"<x-".join([b"<".join(roots[:_ROOT_LIMIT]), *roots[_ROOT_LIMIT:]])
    return _COSTLY_END.sub(b"</x-", _COSTLY_START.sub(b"<x-", data)), tags, is_cut


def _without_padding(data: bytes, tags: int) -> tuple[bytes, bool]:
    """Also return whether more than padding had to go."""
    data = _DATA.sub(rb"\1", data)
    data = _COMMENT.sub(
        lambda comment: comment[0] if b"{" in comment[0][:200] else b"", data, _REMOVAL_LIMIT
    )
    is_cut = False
    if data.count(b"<") > tags:
        is_cut = len(data) > 2 * SIZE_LIMIT
        data = _BLANK_ELEMENT.sub(b" ", data[: 2 * SIZE_LIMIT], _REMOVAL_LIMIT)
    if data.count(b"<") > tags:
        before, data = data, _RUN_OF_TAGS.sub(_ends_of_run, data, tags)
        is_cut |= any(data.count(mark) < before.count(mark) for mark in (b"=", b"hidden"))
    if len(data) > SIZE_LIMIT:
        data = _SPACES.sub(b" ", data, _REMOVAL_LIMIT)
    return data, is_cut


def _ends_of_run(run: re.Match[bytes]) -> bytes:
    text = run[0]
    if text.count(b"<") <= 2 * _ENDS_OF_RUN:
        return text
    start = len(text) - len(text.split(b"<", _ENDS_OF_RUN + 1)[-1]) - 1
    end = len(text.rsplit(b"<", _ENDS_OF_RUN)[0])
    return text[:start] + text[end:]
