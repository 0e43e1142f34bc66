"""What CSS declarations do to the visibility of text. Anything unclear counts as visible."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from tinycss2.color4 import Color, parse_color

from mailfilter.message.lengths import USUAL_FONT, WINDOW, font_size, pixels, share, worked_out

Colour = tuple[float, float, float, float]  # red, green, blue and alpha, from 0 to 1
Declarations = tuple[tuple[str, str], ...]  # a later one of a name wins

_DISPLAYS = (
    r"none|(?:inline-)?(?:block|flex|grid|table)|inline|table-[a-z-]{3,12}|list-item|contents|"
    r"flow-root|inherit|initial|unset|revert|var\([^;!]{0,200}+"
)
# Sizes and offsets count only where they are tiny or far, or may undo such a one. That spares most
# of a layout's.
_NAMES = (
    r"color|background(?:-color|-image)?|font(?:-size)?|(?:content-)?visibility|opacity|"
    rf"display(?=\s*+:\s*+(?:{_DISPLAYS})\s*+(?:[;!]|$))|--[\w-]{{1,60}}+|max-height|"
    r"overflow(?:-[xy])?|position|clip(?:-path)?|transform|scale|zoom|filter|"
    r"-webkit-text-fill-color|(?:-webkit-)?background-clip|"
    r"(?:(?:line-)?height|(?:max-)?width)(?=\s*+:\s*+(?:[0-2](?!\d)|\.\d|auto|none|[\w%. ]{1,9}!))|"
    r"(?:margin(?:-left|-top)?|text-indent|left|top|right|bottom)(?=\s*+:[^;]{0,60}?(?:-\d\d|\d{3}))"
)
_DECLARATION = re.compile(rf";\s*+({_NAMES})\s*+:\s*+([^;!]{{0,200}}+)(!\s*+important)?")
_OF_CLIPPING_BOX = re.compile(
    r";\s*+(height|(?:max-)?width|white-space|padding(?:-bottom)?)"
    r"\s*+:\s*+([^;!]{0,200}+)(!\s*+important)?"
)
COMMENT = re.compile(r"/\*(?>(?:[^*]++|\*(?!/))*)(?:\*/)?")
_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,6})\s?|(.))")
_VARIABLE = re.compile(r"var\(\s*+(--[\w-]++)\s*+(?:,\s*+((?:[^()]|\([^()]*+\))*))?\)")
_FONT_SIZE = re.compile(r"(?:^|\s)(0|[\d.]+[a-z%]+|(?:x+-)?(?:small|large)|medium)(?=[\s/])")
_COLOUR_WORD = re.compile(r"[a-z]+\([^()]*\)|#?\w+")
_FUNCTION = re.compile(r"(scale|translate|opacity|inset|circle|rect|polygon)\w*\(([^()]*)\)")
CACHED_STYLE = 2000  # characters
_DECLARATION_LIMIT = 50  # there are fewer names, but for those of variables
_OVERFLOWS = ("overflow", "overflow-x", "overflow-y")
_MARGINS = ("margin", "margin-left", "margin-top", "text-indent")
_OFFSETS = ("left", "top", "right", "bottom")
_EFFECTS = ("clip", "clip-path", "transform", "filter", "scale", "zoom")
_OFTEN_VARIABLE = ("color", "background", "background-color", "font-size", "display", "opacity")
_ONLY_INHERITED = frozenset(("color", "background", "background-color", "font-size"))

# Each of these is the border of what a reader can still make out.
_SMALLEST_FONT = 4  # pixels
_SMALLEST_BOX = 3  # pixels
_SMALLEST_TO_SCROLL = 40  # pixels
_FAINTEST = 0.1  # as opacity, as scale, and as the difference from the background in any channel
_OFF_PAGE, _FAR_OFF = -500, 3000  # pixels to the left or up; to the right or down
_NARROW_LETTER = 0.4  # its width, as a part of the font's size
_MOST_LINES = 100  # a higher box has room for all that the model reads


class Look(NamedTuple):
    """What an element hands down to all within it."""

    colour: Colour = (0, 0, 0, 1)
    background: Colour | None = (1, 1, 1, 1)  # None over a picture
    size: float = USUAL_FONT
    opacity: float = 1
    visible: bool = True  # unlike `gone`, an element further in can undo this
    gone: bool = False
    readable: bool = True  # follows from the rest
    variables: Declarations = ()
    room: int | None = None  # for how many characters, if the element cuts off the rest


def declarations(text: str) -> tuple[Declarations, Declarations]:
    """The ordinary and the important ones that bear on visibility."""
    return _declarations(text) if len(text) > CACHED_STYLE else _cached_declarations(text)


def _declarations(text: str) -> tuple[Declarations, Declarations]:
    text = text.lower()
    if "/*" in text or "\\" in text:
        text = _ESCAPE.sub(_unescaped, COMMENT.sub("", text))
    if "(" in text and any(name in text for name in ("calc(", "min(", "max(", "clamp(")):
        text = worked_out(text)
    found = _DECLARATION.findall(f";{text}")
    if "overflow" in text:
        found += _OF_CLIPPING_BOX.findall(f";{text}")
    ordinary = tuple([(name, value.rstrip()) for name, value, mark in found if not mark])
    if len(ordinary) == len(found):
        return bounded(ordinary), ()
    important = tuple([(name, value.rstrip()) for name, value, mark in found if mark])
    return bounded(ordinary), bounded(important)


_cached_declarations = lru_cache(1024)(_declarations)


def bounded(declared: Declarations) -> Declarations:
    """Of many, the last of each name; variables give way to the rest."""
    if len(declared) <= _DECLARATION_LIMIT:
        return declared
    last = sorted(dict(declared).items(), key=lambda pair: not pair[0].startswith("--"))
    return tuple(last[-_DECLARATION_LIMIT:])


def _unescaped(escape: re.Match[str]) -> str:
    return escape[2] or chr(min(int(escape[1], 16), 127))


@lru_cache(1024)
def look_within(outer: Look, declared: Declarations) -> Look:
    if not declared:
        return outer
    colour, background, size, opacity, visible, _, _, variables, _ = outer
    if any(name[1] == "-" or "var(" in value for name, value in declared):
        variables = bounded(variables + tuple(pair for pair in declared if pair[0][1] == "-"))
        declared = _with_values(declared, dict(variables))
    fill = picture = None
    for name, value in declared:
        if name in ("color", "-webkit-text-fill-color"):
            colour = _colour(value) or colour
        elif name in ("background", "background-color", "background-image"):
            if name != "background-color":
                picture = "url(" in value or "gradient(" in value
            if name != "background-image":
                fill = _colour_among(value)
        elif name in ("font", "font-size"):
            size = font_size(value if name == "font-size" else _size_in_font(value), outer.size)
        elif name == "opacity":
            opacity = outer.opacity * share(value)
        elif name == "visibility" and value in ("visible", "hidden", "collapse"):
            visible = value == "visible"
    style = dict(declared)
    if picture and "text" in (style.get("background-clip"), style.get("-webkit-background-clip")):
        colour = (0, 0, 0, 1)  # the picture fills the letters
    if picture:
        background = None
    elif fill and fill[3]:
        background = _over(fill, background)
    gone = opacity < _FAINTEST or (not _ONLY_INHERITED.issuperset(style) and _is_gone(style))
    legible = size >= _SMALLEST_FONT and _stands_out(colour, background, opacity)
    readable = visible and legible and not gone
    room = _room(style, size) if _clips(style) else None
    return Look(colour, background, size, opacity, visible, gone, readable, variables, room)


def _with_values(declared: Declarations, variables: dict[str, str]) -> Declarations:
    def resolved(value: str) -> str:
        for _ in range(2):  # a variable may name another
            if "var(" in value:
                value = _VARIABLE.sub(lambda use: variables.get(use[1], use[2] or ""), value, 1)
        return value[:200]

    return tuple(
        (name, resolved(value) if name in _OFTEN_VARIABLE else value)
        for name, value in dict(declared).items()
    )


def _is_gone(style: dict[str, str]) -> bool:
    if style.get("display") == "none" or style.get("content-visibility") == "hidden":
        return True
    if _clips(style):
        line = pixels(style.get("line-height", ""), of_window=False)
        if min(*_box(style), USUAL_FONT if line is None else line) < _SMALLEST_BOX:
            return True
        if (pixels(style.get("text-indent", "0")) or 0) >= WINDOW:
            return True
    moves = _MARGINS if style.get("position", "static") == "static" else _MARGINS + _OFFSETS
    return any(_is_off_page(style[name].split()) for name in moves if name in style) or any(
        _undoes(name, style[name]) for name in _EFFECTS if name in style
    )


def _clips(style: dict[str, str]) -> bool:
    return not style.keys().isdisjoint(_OVERFLOWS) and any(
        style.get(name, "visible") != "visible" for name in _OVERFLOWS
    )


def _box(style: dict[str, str]) -> tuple[float, float]:
    """The width and height within which its content shows."""

    def least(name: str, most: float) -> float:
        values = (style.get(each, "") for each in (name, f"max-{name}"))
        # A share of the parent's size is unknown, unless it is none.
        sizes = (pixels(value) for value in values if "%" not in value or not share(value))
        return min([most, *(size for size in sizes if size is not None)])

    sides = style.get("padding", "").split() or ["0"]
    below = style.get("padding-bottom", sides[2] if len(sides) > 2 else sides[0])
    return least("width", WINDOW), least("height", math.inf) + (pixels(below) or 0)


def _room(style: dict[str, str], font: float) -> int | None:
    width, height = _box(style)
    font = max(font, _SMALLEST_FONT)
    lines = 1 if style.get("white-space") == "nowrap" else height / font
    can_scroll = {"auto", "scroll"} & {style.get(name) for name in _OVERFLOWS}
    if not lines < _MOST_LINES or (can_scroll and height > _SMALLEST_TO_SCROLL):
        return None
    return max(math.ceil(lines) * int(width / (font * _NARROW_LETTER)), 0)


def _is_off_page(lengths: list[str]) -> bool:
    return any(not _OFF_PAGE < (pixels(length) or 0) < _FAR_OFF for length in lengths[:4])


def _undoes(name: str, value: str) -> bool:
    if name in ("scale", "zoom"):
        return share(value) < _FAINTEST
    for function, text in _FUNCTION.findall(value):
        arguments = text.replace(",", " ").split() or ["none"]
        if function in ("scale", "opacity") and min(map(share, arguments)) < _FAINTEST:
            return True
        if function == "translate" and _is_off_page(arguments):
            return True
        if function == "inset" and arguments[0].endswith("%") and share(arguments[0]) >= 0.5:
            return True
        sizes = [pixels(argument) for argument in arguments]
        if function in ("rect", "circle", "polygon") and all(
            s is not None and s < _SMALLEST_BOX for s in sizes
        ):
            return True
    return False


def _size_in_font(value: str) -> str:
    found = _FONT_SIZE.search(value)
    return found[1] if found else "inherit"


@lru_cache(512)
def _colour(value: str) -> Colour | None:
    if len(value) == 7 and value[0] == "#" and not value[1:].strip("0123456789abcdef"):
        red, green, blue = bytes.fromhex(value[1:])  # nearly all are these, and the parser is slow
        return red / 255, green / 255, blue / 255, 1
    try:
        found = parse_color(value)
        if not isinstance(found, Color):
            return None
        red, green, blue = found.to("srgb").coordinates
    except (ValueError, ArithmeticError, NotImplementedError, RecursionError):
        return None
    return red or 0, green or 0, blue or 0, found.alpha


@lru_cache(512)
def _colour_among(value: str) -> Colour | None:
    return next(filter(None, map(_colour, _COLOUR_WORD.findall(value)[:6])), None)


def _over(top: Colour, below: Colour | None) -> Colour | None:
    if top[3] >= 1 or below is None:
        return top if top[3] >= 1 else None
    red, green, blue = (
        top[3] * a + (1 - top[3]) * b for a, b in zip(top[:3], below[:3], strict=True)
    )
    return red, green, blue, 1


def _stands_out(colour: Colour, background: Colour | None, opacity: float) -> bool:
    difference = 1.0
    if background is not None:
        difference = max(abs(a - b) for a, b in zip(colour[:3], background[:3], strict=True))
    return difference * colour[3] * opacity >= _FAINTEST
