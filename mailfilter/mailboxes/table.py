"""Labelled text in CSV, as spreadsheets save it. Each row becomes a small message."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.header import Header
from email.parser import HeaderParser
from itertools import islice, product
from typing import IO

from mailfilter.label import Label
from mailfilter.mailboxes.items import Found, Item, Skipped, Unreadable
from mailfilter.mailboxes.labels import Role
from mailfilter.message.decoding import decode_field
from mailfilter.message.excerpt import START_LIMIT
from mailfilter.message.header import split_header

# In order of preference, without case, spaces or punctuation.
_LABEL_COLUMNS = (
    "isspam", "isjunk", "spam", "spamham", "hamspam", "label", "class", "classification",
    "category", "emailtype", "target", "labelnum", "type", "v1",
)  # fmt: skip
_TEXT_COLUMNS = (
    "text", "body", "messagebody", "emailbody", "messagetext", "emailtext", "message", "content",
    "email", "mail", "v2",
)  # fmt: skip
# Given a free choice, the library takes a pound sign for a Polish or Japanese letter.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]
_VALUES: dict[str, Label] = {
    **dict.fromkeys(("spam", "junk", "1", "true", "yes", "y"), "spam"),
    **dict.fromkeys(("ham", "not spam", "non-spam", "0", "false", "no", "n"), "ham"),
}
_ROLES: dict[Label | None, Role | None] = {"ham": "ham", "spam": "junk", None: None}
EXPORT_COLUMNS = ("Label", "Subject", "Text")
_TITLE_ROWS = 20
_ROW_LIMIT = 16 * 2**20  # characters
_DELIMITER_LIMIT = 2**20  # in one row; each may cost a cell, which takes 60 bytes


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    first_row: int  # how many lines stand before the data
    width: int
    text: int
    label: int | None
    subject: int | None = None


def layout_of(start: bytes) -> Layout | None:
    """Find the header row in the start of a file, or return None if it is no table."""
    import charset_normalizer  # slow to import, and most input is mail

    whole_lines = start if b"\0" in start else start[: start.rfind(b"\n") + 1] or start
    match = charset_normalizer.from_bytes(whole_lines, threshold=1, cp_isolation=_ENCODINGS).best()
    if match is None:
        return None
    encoding = "utf_8_sig" if match.encoding in ("ascii", "utf_8") else match.encoding
    lines = [line[:4000] for line in islice(io.StringIO(str(match), newline=None), _TITLE_ROWS)]
    fallback: tuple[Layout, list[list[str]]] | None = None  # and its first rows
    for number, delimiter in product(range(len(lines)), ",;\t|"):
        rows = csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True)
        names = [re.sub(r"[\W_]+", "", cell.lower()) for cell in next(rows, [])]
        text, label = _column(names, _TEXT_COLUMNS), _column(names, _LABEL_COLUMNS)
        if text is not None:
            layout = Layout(
                encoding,
                delimiter,
                number + 1,
                len(names),
                text,
                label,
                _column(names, ("subject",)),
            )
            if label is not None:
                return layout
            if number == 0 and "mail" not in names[text][-4:]:  # that would be an address book
                fallback = fallback or (layout, list(rows))
        elif len(names) == 2 and number == 0 and names[0] in ("ham", "spam"):  # no header row
            fallback = fallback or (Layout(encoding, delimiter, 0, 2, 1, 0), [])
    for column in zip(*filter(None, fallback[1]), strict=False) if fallback else ():
        if all(cell.strip().lower() in _VALUES for cell in column):
            raise Unreadable("a column seems to hold labels; name it Label or IsSpam, or remove it")
    return fallback[0] if fallback else None


def _column(names: list[str], wanted: tuple[str, ...]) -> int | None:
    return next((names.index(name) for name in wanted if name in names), None)


def read_table(file: IO[bytes], layout: Layout, source: str, named: Label | None) -> Iterator[Item]:
    csv.field_size_limit(_ROW_LIMIT)
    text = io.TextIOWrapper(file, layout.encoding, errors="replace", newline=None)
    lines = _Lines(text, layout)
    rows = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    line = layout.first_row + 1
    try:
        for cells in rows:
            if any(cell.strip() for cell in cells):
                yield _item(cells, layout, f"{source}:{line}", named)
            line = layout.first_row + rows.line_num + 1
            lines.begin_row()
    except csv.Error:
        raise Unreadable(
            f"the row at line {line} has a stray or unclosed quote, or is over 16 MB or a "
            "million cells; save the file again from a spreadsheet"
        ) from None


class _Lines:
    """The lines of a table. `csv` limits a cell; this limits a row of any number of lines."""

    def __init__(self, text: IO[str], layout: Layout) -> None:
        self._text, self._layout = text, layout
        self._length = self._delimiters = 0

    def begin_row(self) -> None:
        self._length = self._delimiters = 0

    def __iter__(self) -> Iterator[str]:
        lines = iter(lambda: self._text.readline(_ROW_LIMIT + 1), "")
        for line in islice(lines, self._layout.first_row, None):
            self._length += len(line)
            self._delimiters += line.count(self._layout.delimiter)
            if self._length > _ROW_LIMIT or self._delimiters > _DELIMITER_LIMIT:
                raise csv.Error
            yield line.rstrip(" \n\x1a") + "\n"


def _item(cells: list[str], layout: Layout, source: str, named: Label | None) -> Item:
    if layout.text == layout.width - 1:  # typed by hand: commas in the last column, unquoted
        cells = [*cells[: layout.text], layout.delimiter.join(filter(None, cells[layout.text :]))]
    elif any(cells[layout.width :]):
        return Skipped(
            source, "more cells than the header has; put the text in quotes", may_be_mail=True
        )
    cells = [cell.strip() for cell in cells] + [""] * layout.width
    label = named
    if layout.label is not None:
        label = _VALUES.get(re.sub(r"[.,]0+$", "", cells[layout.label].lower().lstrip("'")))
        if label is None:
            return Skipped(source, "the label is none of spam, ham, 1, 0", may_be_mail=True)
    subject = "" if layout.subject is None else " ".join(cells[layout.subject][:1000].split())
    if not subject and not cells[layout.text]:
        return Skipped(source, "no text")
    header = f"Subject: {Header(subject, 'utf-8').encode()}\n" if subject else ""
    raw = f"{header}Content-Type: text/plain; charset=utf-8\n\n{cells[layout.text]}\n"
    return Found(source, raw.encode(errors="replace")[:START_LIMIT], _ROLES[label], from_table=True)


def as_row(label: str, raw: bytes) -> tuple[str, str, str]:
    """The row that a stored message was made from, safe to open in a spreadsheet."""
    header, text = split_header(raw)
    subject = decode_field(HeaderParser().parsestr(header.decode()).get("subject", ""))
    return label, _as_text(subject), _as_text(text.decode(errors="replace").strip())


def _as_text(cell: str) -> str:
    """Reading strips the space again; it keeps a spreadsheet from running the cell as a formula."""
    return " " + cell if cell.startswith(("=", "+", "-", "@")) else cell
