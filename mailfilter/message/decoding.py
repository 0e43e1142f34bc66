"""Charset labels and encoded words to text. Nothing here raises on bad mail."""

import email.errors
import email.header

import webencodings

# Labels that mail uses and the WHATWG table lacks or maps to "replacement".
_MAIL_ONLY = {
    "utf-7": "utf-7",
    "unicode-1-1-utf-7": "utf-7",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
    "cp932": "cp932",
    "cp949": "cp949",
    "cp950": "cp950",
}


def decode(data: bytes, label: str | None) -> str:
    """Decode as a mail client would; without a usable label, as UTF-8 or else Windows-1252."""
    label = (label or "").lower()
    if label in _MAIL_ONLY:
        return data.decode(_MAIL_ONLY[label], "replace")
    encoding = webencodings.lookup(label) if label.isascii() else None
    if encoding and encoding.name != "replacement" and label != "us-ascii":
        text: str = encoding.codec_info.decode(data, "replace")[0]
        return text
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def decode_field(value: str, label: str | None = None) -> str:
    """Decode a header value held as Latin-1; `label` is the charset to assume for 8-bit bytes."""
    if not value.isascii():
        data = value.encode("latin-1", "replace")
        value = decode(data, None if _is_utf8(data) else label)
    if "=?" not in value:
        return value
    try:
        pieces = email.header.decode_header(value)
    except (email.errors.HeaderParseError, ValueError):
        return value
    return "".join(_decode_piece(piece, charset) for piece, charset in pieces)


def _decode_piece(piece: str | bytes, charset: str | None) -> str:
    if isinstance(piece, str):
        return piece
    if charset is None:  # how decode_header spells the text between encoded words
        return piece.decode("raw-unicode-escape", "replace")
    return decode(piece, charset.partition("*")[0])  # RFC 2231 section 5: a language may follow


def _is_utf8(data: bytes) -> bool:
    return "\ufffd" not in data.decode(errors="replace")
