"""HTML as its reader sees it. What is hidden leaves no trace but its amount."""

from dataclasses import dataclass, field
from functools import lru_cache

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from mailfilter.message.markup import TAG_LIMIT, tamed
from mailfilter.message.sheets import Cascade, Sheets
from mailfilter.message.style import CACHED_STYLE, Declarations, Look, declarations, look_within

LINK_LIMIT = 60
BREAK = "\f"  # white space that stands around each block
_DEPTH_AT_ONCE = 300  # within Python's limit on recursion; what lies deeper is read afterwards
_TAGS_OF_PAGE = 50  # what starting the parser costs, counted as tags

_NOT_DRAWN = frozenset((
    "head", "title", "style", "script", "template", "iframe", "noembed", "noframes", "datalist",
    "select", "audio", "video", "canvas", "meter", "progress", "rp", "defs", "desc", "metadata",
    "-comment",
))  # fmt: skip
# These keep words apart, whereas any other element may stand inside a word.
_BLOCKS = frozenset((
    "td", "th", "li", "br", "hr", "img", "div", "p", "table", "h1", "h2", "h3", "h4", "h5", "h6",
    "center", "blockquote", "pre", "dt", "dd", "section", "article", "header", "footer", "summary",
))  # fmt: skip
_WITHOUT_TEXT = frozenset(("html", "table", "tbody", "tr"))
_GROWING = frozenset(("td", "th", "body", *_WITHOUT_TEXT))  # whatever height they are given
_STYLED_TAGS = frozenset(("a", "dialog", "svg"))
_LINK_COLOUR = "#00e"
_HIDDEN = (("display", "none"),)
_STYLING_ATTRIBUTES = frozenset(
    ("hidden", "popover", "bgcolor", "background", "color", "text", "size")
)

Attributes = dict[str, str | None]


@dataclass(slots=True)
class Page:
    """What all HTML of one message has shown so far."""

    links: list[tuple[str, str]] = field(default_factory=list)  # target, visible text
    images: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    ran_into_limit: bool = False
    tags_left: int = TAG_LIMIT
    elements_left: int = 2 * TAG_LIMIT  # the parser adds some

    def read(self, html: str) -> str:
        """Return the visible text."""
        if self.tags_left <= 0:
            self.ran_into_limit = True
            return ""
        page = tamed(html.encode(errors="replace"), self.tags_left)
        self.tags_left -= page.tags + page.copies + _TAGS_OF_PAGE
        self.ran_into_limit |= page.is_cut
        # With events, the parser walks a whole <select> for each option.
        tree = LexborHTMLParser(page.data, options=LexborDocumentOptions.WO_EVENTS)
        cascade: Cascade = {}
        if css := "\n".join(_as_rules(sheet) for sheet in tree.tags("style")):
            # Few copies are not worth counting.
            sheets = Sheets(tree, len(tree.css("*")) if page.copies > page.tags else page.tags)
            cascade = sheets.cascade(css)
            self.ran_into_limit |= sheets.ran_out
        link_colour = _as_colour(tree.body.attributes.get("link")) if tree.body else ""
        walk = _Walk(self, cascade, link_colour or _LINK_COLOUR)
        return walk.text_of(tree.root) if tree.root else ""


class _Walk:
    def __init__(self, page: Page, cascade: Cascade, link_colour: str) -> None:
        self._page, self._cascade, self._link_colour = page, cascade, link_colour
        self._texts: list[str] = []
        self._shown = 0  # pictures and pieces of text
        self._postponed: list[tuple[LexborNode, Look]] = []

    def text_of(self, root: LexborNode) -> str:
        self._postponed.append((root, Look()))
        for node, look in self._postponed:  # the list grows meanwhile
            self._element(node, node.tag or "", look, 0)
        return "".join(self._texts)

    def _element(self, node: LexborNode, tag: str, outer: Look, depth: int) -> None:
        page, texts, look = self._page, self._texts, outer
        page.elements_left -= 1
        if page.elements_left < 0:
            page.ran_into_limit = True
            return
        attributes = node.attributes
        rules = self._cascade.get(node.mem_id) if self._cascade else None
        style = attributes.get("style")
        if (
            rules
            or tag in _STYLED_TAGS
            or not _STYLING_ATTRIBUTES.isdisjoint(attributes)
            or (style and len(style) > CACHED_STYLE)
        ):
            look = look_within(look, _declared(tag, attributes, rules, self._link_colour))
        elif style:  # most are like this, or have nothing
            look = _look_by_style(look, style)
        if look.gone:
            page.hidden.append(node.text())
            return
        if is_block := tag in _BLOCKS:
            texts.append(BREAK)
        start, shown_before = len(texts), self._shown
        is_closed = tag == "details" and "open" not in attributes
        readable = look.readable and not is_closed
        if tag == "img" and look.visible and len(page.images) < LINK_LIMIT:
            page.images.append(attributes.get("src") or "")
            self._shown += 1
        for child in node.iter(tag not in _WITHOUT_TEXT):
            inner = child.tag or ""
            if inner == "-text":
                text = child.text_content or ""
                if text.isspace():  # most are the indentation of the source
                    (texts if readable else page.hidden).append(" ")
                elif readable:
                    texts.append(text)
                    self._shown += 1
                else:
                    page.hidden.append(text)
            elif inner in _NOT_DRAWN or (is_closed and inner != "summary"):
                continue
            elif depth < _DEPTH_AT_ONCE:
                self._element(child, inner, look, depth + 1)
            else:
                self._postponed.append((child, look))
        if look.room is not None and look is not outer and tag not in _GROWING:
            self._cut_off(start, look.room)
        is_link = tag == "a" and self._shown > shown_before
        if is_link and len(page.links) < LINK_LIMIT and (target := attributes.get("href")):
            page.links.append((target, "".join(texts[start : start + 20])[:200]))
        if is_block:
            texts.append(BREAK)

    def _cut_off(self, start: int, room: int) -> None:
        text = " ".join("".join(self._texts[start:]).split())
        if len(text) > room:
            self._texts[start:] = [text[:room]]
            self._page.hidden.append(text[room:])


def _as_rules(sheet: LexborNode) -> str:
    media = sheet.attributes.get("media")
    return f"@media {media} {{{sheet.text()}}}" if media else sheet.text()


@lru_cache(1024)
def _look_by_style(outer: Look, style: str) -> Look:
    ordinary, important = declarations(style)
    return look_within(outer, ordinary + important)


def _declared(
    tag: str,
    attributes: Attributes,
    rules: tuple[Declarations, Declarations] | None,
    link_colour: str,
) -> Declarations:
    """All that applies to an element, the strongest last."""
    found: Declarations = (("color", link_colour),) if tag == "a" and "href" in attributes else ()
    if tag == "dialog" and "open" not in attributes:
        found = _HIDDEN
    if tag == "svg" and "0" in (attributes.get("width"), attributes.get("height")):
        found = _HIDDEN
    if not _STYLING_ATTRIBUTES.isdisjoint(attributes):
        found += _of_attributes(tag, attributes)
    style = attributes.get("style")
    if not style and not rules:
        return found
    ordinary, important = declarations(style or "")
    rules = rules or ((), ())
    return found + rules[0] + ordinary + rules[1] + important


def _of_attributes(tag: str, attributes: Attributes) -> Declarations:
    found = list(_HIDDEN) if "hidden" in attributes or "popover" in attributes else []
    colour = {"font": "color", "body": "text"}.get(tag, "")
    for attribute, name in ((colour, "color"), ("bgcolor", "background-color")):
        if value := attributes.get(attribute):
            found.append((name, _as_colour(value)))
    if attributes.get("background"):
        found.append(("background-image", "url("))
    if tag == "font" and attributes.get("size"):  # the smallest is still readable
        found.append(("font-size", "medium"))
    return tuple(found)


def _as_colour(attribute: str | None) -> str:
    value = (attribute or "")[:40].strip().lower()
    is_bare_hex = len(value) == 6 and not value.strip("0123456789abcdef")
    return f"#{value}" if is_bare_hex else value
