"""Text as the eye reads it: without invisible characters, styled letters or look-alikes."""

import re
import unicodedata

_INVISIBLE = re.compile(
    "[\x00\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ud800-\udfff\U000e0000-\U000e01ef]+"
)
_INSIDE_WORD = re.compile(
    f"{_INVISIBLE.pattern[:-1]}(?<=[A-Za-z].){_INVISIBLE.pattern[:-1]}*+[A-Za-z]"
)

# Cyrillic, Greek and phonetic letters, by the Latin letter that they are drawn like.
_DRAWN_LIKE = {
    "g": "\u0261",
    "a": "\u0251\u0430\u0410\u03b1\u0391",
    "b": "\u0412\u0392",
    "c": "\u0441\u0421\u03f2",
    "d": "\u0501",
    "e": "\u0435\u0415\u0395",
    "h": "\u04bb\u041d\u0397",
    "i": "\u0269\u0456\u0406\u03b9\u0399",
    "j": "\u0458\u0408",
    "k": "\u043a\u041a\u03ba\u039a",
    "l": "\u04cf",
    "m": "\u041c\u039c",
    "n": "\u039d",
    "o": "\u043e\u041e\u03bf\u039f",
    "p": "\u0440\u0420\u03c1\u03a1",
    "s": "\u0455\u0405",
    "t": "\u0422\u03a4",
    "u": "\u03c5",
    "v": "\u03bd",
    "w": "\u051d",
    "x": "\u0445\u0425\u03a7",
    "y": "\u0443\u0423\u03a5",
    "z": "\u0396",
}
_TO_LATIN = {ord(other): latin for latin, others in _DRAWN_LIKE.items() for other in others}
_OTHER_SCRIPT = re.compile("[\u0251\u0261\u0269\u0370-\u052f]")
_MIXED = re.compile(f"[A-Za-z]{_OTHER_SCRIPT.pattern}|{_OTHER_SCRIPT.pattern}[A-Za-z]")
_LETTERS = re.compile(f"[A-Za-z{_OTHER_SCRIPT.pattern[1:]}+")
_PIECE = 32_768  # characters; of a longer text, only as many pieces are cleaned as are needed
_SLICE = 500  # normalisation is quadratic in a run of combining marks


def fold(text: str, limit: int, tail: int = 0) -> str:
    """Return the first `limit` characters and the last `tail`, with single spaces. Case is kept."""
    if len(text) > _PIECE:
        pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
        start = _enough_of(pieces, limit + tail)
        text = "".join(start + _enough_of(pieces[len(start) :][::-1], tail)[::-1])
    text = " ".join(text.split())
    if not text.isascii() or "\0" in text:
        text, removed = _INVISIBLE.subn("", text)
        if removed:
            text = " ".join(text.split())
    if len(text) > limit + tail:
        text = f"{text[:limit]} {text[len(text) - tail :]}"
    if text.isascii():
        return text
    slices = (text[start : start + _SLICE] for start in range(0, len(text), _SLICE))
    text = "".join(unicodedata.normalize("NFKC", piece) for piece in slices)[: limit + tail + 1]
    if _has_look_alikes(text):
        text = _LETTERS.sub(_to_latin, text)
    return text


def _enough_of(pieces: list[str], wanted: int) -> list[str]:
    """The first pieces, without their padding."""
    cleaned = []
    for piece in pieces:
        if wanted <= 0:
            break
        words = (piece if piece.isascii() else _INVISIBLE.sub("", piece)).replace("\0", "").split()
        cleaned.append(" ".join(words) + " ")  # this may cut one word in 5,000
        wanted -= sum(map(len, words))
    return cleaned


def disguises(text: str) -> list[str]:
    """Name the tricks that `fold` undoes in this text."""
    if text.isascii():
        return []
    found = {
        "invisible characters inside words": _INSIDE_WORD.search(text),
        "look-alike letters": _has_look_alikes(text),
        "styled letters": re.search("[\U0001d400-\U0001d7ff]", text),
    }
    return [name for name, present in found.items() if present]


def _has_look_alikes(text: str) -> bool:
    return bool(_OTHER_SCRIPT.search(text) and _MIXED.search(text))


def _to_latin(word: re.Match[str]) -> str:
    """Only words that mix scripts are changed, so that Russian and Greek stay what they are."""
    return word[0].translate(_TO_LATIN) if _MIXED.search(word[0]) else word[0]
