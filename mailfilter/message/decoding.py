"""Transfer encodings, charsets and encoded words. Nothing here raises on bad mail."""

import binascii
import email.errors
import email.header
import re
from functools import lru_cache

import charset_normalizer
import webencodings

# Labels that mail uses and the WHATWG table lacks, maps to "replacement" or reads too narrowly.
_MAIL_ONLY = {
    "utf-7": "utf_7",
    "unicode-1-1-utf-7": "utf_7",
    "iso-2022-jp": "iso2022_jp_ext",  # with half-width kana
    "csiso2022jp": "iso2022_jp_ext",
    "iso-2022-jp-2": "iso2022_jp_ext",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
    "koi8r": "koi8_r",
    "win-1251": "cp1251",
    "cp850": "cp850",
    "cp874": "cp874",
    "cp932": "cp932",
    "cp936": "gb18030",
    "cp949": "cp949",
    "cp950": "cp950",
}
_SUPERSETS = {"gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_NO_ASCII = ("utf_7", "utf_16", "utf_16_le", "utf_16_be", "iso2022_jp_ext", "iso2022_kr", "hz")
_NOT_BASE64 = bytes(b for b in range(256) if not (bytes([b]).isalnum() or b in b"+/="))
_PIECE_LIMIT = 60_000  # of base64 that is padded piece by piece; as many as 4 MB have lines


def decode(data: bytes, label: str | None) -> str:
    """As UTF-8 if it is that, else as labelled, and without a usable label as Windows-1252."""
    labelled = _codec(label or "")
    if data.isascii() and labelled not in _NO_ASCII:
        return data.decode("ascii")
    candidates = [labelled] if data.isascii() else ["utf_8", labelled]
    # With so short a sample, all that counts is whether the whole decodes. A freer choice takes
    # French for Japanese, and costs ten times as much.
    found = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=10, cp_isolation=candidates,
        preemptive_behaviour=False,
    ).best()  # fmt: skip
    return str(found) if found else data.decode(labelled, "replace")


@lru_cache(64)
def _codec(label: str) -> str:
    label = label.lower()
    if label in _MAIL_ONLY:
        return _MAIL_ONLY[label]
    encoding = webencodings.lookup(label) if label.isascii() else None
    if not encoding or encoding.name in ("utf-8", "replacement", "x-user-defined"):
        return "cp1252"
    name = encoding.codec_info.name.replace("-", "_")
    return _SUPERSETS.get(name, name)


def decode_field(value: str, label: str | None = None) -> str:
    """Decode a header value held as Latin-1; `label` is the charset to assume for 8-bit bytes."""
    if value.isascii() and "=?" not in value:
        return value
    return "".join(decode(data, charset or label) for data, charset in pieces_of_field(value))


def pieces_of_field(value: str) -> list[tuple[bytes, str | None]]:
    """The bytes of its encoded words and of the text between them, with their charsets."""
    try:
        pieces = email.header.decode_header(value)
    except (email.errors.HeaderParseError, ValueError):
        pieces = [(value, None)]
    return [
        (
            piece.encode("latin-1", "replace") if isinstance(piece, str) else piece,
            charset and charset.partition("*")[0],  # RFC 2231 section 5: a language may follow
        )
        for piece, charset in pieces
    ]


def undo_transfer_encoding(content: bytes, encoding: str) -> bytes:
    if encoding == "quoted-printable":
        return binascii.a2b_qp(content)
    if encoding != "base64":
        return content
    # Some programs pad each line, or join parts that were encoded apart.
    letters = content.translate(None, _NOT_BASE64)
    pieces = re.split(rb"=+", letters, maxsplit=_PIECE_LIMIT)[:_PIECE_LIMIT]
    whole = (piece[:-1] if len(piece) % 4 == 1 else piece for piece in pieces)
    return b"".join(binascii.a2b_base64(piece + b"==") for piece in whole)
