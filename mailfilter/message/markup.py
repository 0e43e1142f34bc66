"""Make HTML of any size and shape cheap to parse, without changing what its reader sees.

The HTML5 algorithm is quadratic in the depth of elements and in the attributes of one, and it
copies each formatting element that was left open into every later block.
"""

import re
from collections import Counter
from typing import NamedTuple

from mailfilter.message.padding import SIZE_LIMIT, without_padding

TAG_LIMIT = 5000  # in all HTML of one message
_ATTRIBUTE_LIMIT = 100
_HARMLESS_SIZE = 24 * 1024  # the most attributes that fit take 50 ms
_PADDED_SIZE = 128 * 1024  # looking for padding in less would cost more than it saves

_ATTRIBUTE = (
    rb"""[\s/]*+[^\s/>][^\s/>=]*+(?>[\s]*+=[\s]*+(?>"[^"]*+"|'[^']*+'|[^\s>]*+))?"""
).replace(rb"\s", rb" \t\r\n\f")  # HTML takes no vertical tab for a space
_CROWDED_TAG = re.compile(
    rb"<(/?[A-Za-z][^\s/>]{0,99}+)(?!>)(?>%b){%d}[^>]*+" % (_ATTRIBUTE, _ATTRIBUTE_LIMIT)
)
# Each further one adds its attributes to the first.
_ROOT = re.compile(rb"<(?=(?:html|body)[\s/])", re.IGNORECASE)
_ROOT_LIMIT = 8

_FORMATTING = rb"a|b|i|s|u|big|code|em|font|nobr|small|strike|strong|tt"
_PLAIN_REST = (
    rb"""(?>(?:[ \t\r\n]++[\w:-]++(?>="[^"]*+"|='[^']*+'|=[^\s<>"']++)?){0,20})[ \t\r\n]*+/?>"""
)
# A formatting tag may stay open, unless only text and a few plain inline tags lead to its end.
_SOON_CLOSED = (
    rb"%(rest)b(?>(?:[^<]*+</?(?!\1[\s/>])(?:span|img|br|su[bp]|o:p|%(names)b)%(rest)b){0,20})"
    rb"[^<]*+</\1>" % {b"names": _FORMATTING, b"rest": _PLAIN_REST}
)
_COSTLY_TAG = re.compile(
    rb"<(?=[abcefhinstu][^adp])(?:(%b)(?=[\s/>])(?!%b)|html|body)" % (_FORMATTING, _SOON_CLOSED)
)
_EACH_ATTRIBUTE = re.compile(_ATTRIBUTE)
_ALL_ATTRIBUTES = re.compile(rb"(?>(?:%b)*)" % _ATTRIBUTE)
_BYTES_OF_ELEMENT, _BYTES_OF_ATTRIBUTE = 300, 100  # in the tree, besides their text
_BYTES_PER_TAG = 3000  # so much copying counts as one tag against the limit
_ALIKE_KEPT_OPEN = 3  # HTML, section 13.2.4.3: the "Noah's Ark clause"


class Tamed(NamedTuple):
    data: bytes
    tags: int
    copies: int  # the most that the parser may copy, counted as tags
    is_cut: bool  # something that might show had to go


def tamed(data: bytes, most_tags: int) -> Tamed:
    tags, is_cut = data.count(b"<"), False
    if len(data) > _PADDED_SIZE or tags > most_tags:
        data, is_cut = without_padding(data, most_tags)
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
    lower = data.lower()
    costly = list(_COSTLY_TAG.finditer(lower))
    left_open = [tag for tag in costly if tag[1]]
    end, copies = _within_copying(lower, left_open, tags, most_tags)
    data = data[:end]
    if len(costly) - len(left_open) >= _ROOT_LIMIT:
        roots = _ROOT.split(data)
        data = b"<x-".join([b"<".join(roots[:_ROOT_LIMIT]), *roots[_ROOT_LIMIT:]])
    return Tamed(data, tags, copies, is_cut or end < len(lower))


def _within_copying(
    lower: bytes, left_open: list[re.Match[bytes]], tags: int, most_tags: int
) -> tuple[int, int]:
    """How much of the page can be parsed, and the most that is copied then, counted as tags."""
    seen: Counter[bytes] = Counter()
    of_link = of_others = copies = 0  # a link closes the one before it
    tags_after, counted_from = tags, 0
    for start in left_open:
        tags_after -= lower.count(b"<", counted_from, start.start())
        counted_from = start.start()
        rest = _ALL_ATTRIBUTES.match(lower, start.end())
        attributes = rest[0] if rest else b""
        size = _BYTES_OF_ELEMENT + len(attributes)
        size += _BYTES_OF_ATTRIBUTE * len(_EACH_ATTRIBUTE.findall(attributes))
        seen[start[1] + attributes] += 1
        if start[1] == b"a":
            of_link = max(of_link, size * tags_after)
        elif seen[start[1] + attributes] <= _ALIKE_KEPT_OPEN:
            of_others += size * tags_after
        if of_link + of_others > most_tags * _BYTES_PER_TAG:
            return start.start(), copies
        copies = (of_link + of_others) // _BYTES_PER_TAG
    return len(lower), copies
