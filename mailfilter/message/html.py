"""HTML as its reader sees it: visible text, hidden text, links and images.

The HTML5 algorithm is superlinear on hostile markup, so what it gets is bounded first.
"""

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode

TAG_LIMIT = 3000
LINK_LIMIT = 60

# The parser reopens unclosed formatting elements in every later block, which can turn thousands
# of tags into millions of elements. Under an unknown name they are plain inline elements.
_FORMATTING = re.compile(r"<(/?)(?=(?:[bisu]|big|code|em|font|small|strike|strong|tt)[\s>/])", re.I)
_TAG = re.compile(r"<[^<>]*+>")
_BLOCKS = "td,th,div,p,br,li,h1,h2,h3,h4,h5,h6,hr,table,img,center,blockquote"
_MAY_HIDE = (
    ",".join(
        f'[style*="{text}" i]'
        for text in (
            "display:none",
            "display: none",
            "hidden",
            "opacity",
            "size:0",
            "size: 0",
            "size:1px",
            "size: 1px",
        )
    )
    + ",[hidden]"
)
_HIDING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(?<![-\w])opacity\s*:\s*0(?![.\d]*[1-9])"
    r"|max-height\s*:\s*0(?![.\d]*[1-9])"
)
_TINY = re.compile(r"font-size\s*:\s*(?:0(?![.\d]*[1-9])|1px)")


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    hidden: str
    links: list[tuple[str, str]]  # target, visible text
    images: list[str]
    image_text: str
    tags: list[str]
    markup: str  # the tags that it starts with


def read_html(markup: str) -> Page:
    if markup.count("<") > TAG_LIMIT:
        markup = "<".join(markup.split("<", TAG_LIMIT)[:-1])
    opening = " ".join(_TAG.findall(markup, 0, 3000))
    tree = LexborHTMLParser(_FORMATTING.sub(r"<\1x-", markup))
    tags = sorted({node.tag or "" for node in tree.css("*")})
    tree.strip_tags(["style", "script", "title"])
    for node in tree.css(_BLOCKS):
        node.insert_before(" ")
        node.insert_after(" ")
    hidden = []
    for node in reversed(tree.css(_MAY_HIDE)):
        if node.tag != "html" and _is_hidden(node):
            hidden.append(node.text())
            node.decompose(recursive=False)
    links = [(a.attrs.sget("href"), a.text()[:200]) for a in tree.css("a[href]")[:LINK_LIMIT]]
    images = [image.attrs for image in tree.css("img")[:LINK_LIMIT]]
    return Page(
        tree.text(),
        " ".join(reversed(hidden)),
        links,
        [image.sget("src") for image in images],
        " ".join(image.sget("alt") for image in images),
        tags,
        opening,
    )


def _is_hidden(node: LexborNode) -> bool:
    style = node.attrs.sget("style").lower()
    if "hidden" in node.attrs or _HIDING.search(style):
        return True
    # Layouts shrink the font of a wrapper to close gaps, and set it again further in.
    return bool(_TINY.search(style)) and next(node.iter(), None) is None
