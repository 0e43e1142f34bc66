"""HTML as its reader sees it: visible text, hidden text, links and images.

A tree is built of the first TAG_LIMIT tags only, because the HTML5 algorithm is slow on long
layouts and superlinear on hostile ones. Of the rest, the text and the link targets are read.
"""

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode

TAG_LIMIT = 300
LINK_LIMIT = 60

# A comment, a style sheet or a script counts as one tag. Whatever is left open runs to the end.
_ONE_TAG = (
    rb"<(?:!--(?>(?:[^-]++|-(?!->))*)|(?i:style|script)\b(?>(?:[^<]++|<(?!/[sS]))*))?[^>]*+>?"
)
_FIRST_TAGS = re.compile(rb"(?>[^<]*+%b){%d}" % (_ONE_TAG, TAG_LIMIT))
_LATER_TAG = re.compile(rb"<(?=[A-Za-z/!?])" + _ONE_TAG[1:] + rb"\s*+")
_LATER_LINK = re.compile(rb"href=[\"']?(http[^\s\"'>]{1,200})")
_OPENING_TAG = re.compile(r"<[^<>]*+>")
# The parser reopens unclosed formatting elements in every later block, which multiplies them, and
# it walks a whole <select> for each option. Under unknown names (<x-a>) they are plain elements.
_COSTLY = re.compile(
    rb"</?(?=(?:[abisu]|big|code|em|font|nobr|select|small|strike|strong|tt)[\s>/])", re.IGNORECASE
)
# Words on either side of these are apart, whereas an inline tag may stand inside a word.
_BREAKS = ("td", "th", "li", "br", "hr", "img", "option")
_BLOCKS = ("div", "p", "table", "h1", "h2", "h3", "h4", "h5", "h6", "center", "blockquote")
_HINTS = ("y:none", "y: none", "hidden", "opacity", "ze:0", "ze: 0", "ze:1px", "ze: 1px")
_MAY_HIDE = "[hidden]" + "".join(f',[style*="{hint}" i]' for hint in _HINTS)
_HIDING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(?:opacity|max-height)\s*:\s*0(?![.\d]*[1-9])"
)
_TINY = re.compile(r"font-size\s*:\s*(?:0(?![.\d]*[1-9])|1px)")


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    hidden: str
    links: list[tuple[str, str]]  # target, visible text
    images: list[str]
    image_text: str
    markup: str  # the tags that it starts with


def read_html(markup: str) -> Page:
    data = markup.encode(errors="replace")
    cut = first.end() if (first := _FIRST_TAGS.match(data)) else len(data)
    tree = LexborHTMLParser(_COSTLY.sub(lambda start: start[0] + b"x-", data[:cut]))
    tree.strip_tags(["style", "script", "title"])
    for tag in _BREAKS + _BLOCKS:
        for node in tree.tags(tag):
            node.insert_before(b" ")
            if tag in _BLOCKS:
                node.insert_after(b" ")
    hidden = []
    for node in reversed(tree.css(_MAY_HIDE)):  # innermost first, so that no text is read twice
        if node.tag != "html" and _is_hidden(node):
            hidden.append(node.text())
            node.decompose(recursive=False)
    text = tree.text()
    links = [(a.attrs.sget("href"), a.text()[:200]) for a in tree.tags("x-a")[:LINK_LIMIT]]
    images = [image.attrs for image in tree.tags("img")[:LINK_LIMIT]]
    if rest := data[cut:]:
        text += " " + LexborHTMLParser(_LATER_TAG.sub(b" ", rest)).text()
        links += ((target.decode(errors="replace"), "") for target in _LATER_LINK.findall(rest))
    return Page(
        text,
        " ".join(reversed(hidden)),
        [link for link in links if link[0]][:LINK_LIMIT],
        [image.sget("src") for image in images],
        " ".join(image.sget("alt") for image in images),
        " ".join(_OPENING_TAG.findall(markup, 0, 3000)),
    )


def _is_hidden(node: LexborNode) -> bool:
    style = node.attrs.sget("style").lower()
    if "hidden" in node.attrs or _HIDING.search(style):
        return True
    # Layouts shrink the font of a wrapper to close gaps, and set it again further in.
    return next(node.iter(), None) is None and bool(_TINY.search(style))
