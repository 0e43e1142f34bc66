"""Tell what a file is by its content, and read it: a message, an mbox, a table or an archive."""

import bz2
import gzip
import io
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import IO, Any

from mailfilter.mailboxes import mbox, table
from mailfilter.mailboxes.items import Found, Item, Skipped, Unreadable
from mailfilter.mailboxes.labels import Label, is_trash, label_of
from mailfilter.mailboxes.stores import (
    DELETED,
    MAILDIR_FOLDERS,
    as_stored,
    is_bookkeeping,
    is_one_message,
    is_trashed_in_maildir,
)
from mailfilter.message.canonical import HEADER_LIMIT, READ_LIMIT, split_header, without_envelope

NESTING_LIMIT = 4
_COMPRESSED: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    NotImplementedError,
)
_MAIL_FIELD = re.compile(
    rb"^(?:from|to|subject|date|received|return-path|message-id|mime-version|content-type)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
_EMLX = re.compile(rb"(\d{1,10}) *\n(?=[!-9;-~]+:)")
_NOT_MAIL = (
    "not mail, a mailbox, or a CSV file in Unicode or Windows-1252 with columns such as IsSpam,Text"
)
_OTHER_FORMATS = {
    b"!BDN": "an Outlook PST file; convert it with readpst",
    b"\xd0\xcf\x11\xe0": "an Outlook or Excel file; save it as .eml or CSV",
}


class TooLarge(Exception):
    """An archive unpacks to more than the limit."""


@dataclass
class Budget:
    """How many more bytes may come out of the archives in one input."""

    left: int

    def spend(self, count: int) -> None:
        self.left -= count
        if self.left < 0:
            raise TooLarge


@dataclass(frozen=True)
class Place:
    """Where a file is, and what the names on the way there say about it."""

    source: str
    budget: Budget
    name: str = ""
    folder: str = ""
    label: Label | None = None
    folder_label: Label | None = None
    in_trash: bool = False
    nesting: int = 0

    def enter(self, name: str) -> "Place":
        return replace(
            self,
            source=f"{self.source}/{name}" if self.name else self.source,
            name=name,
            folder=self.name,
            label=label_of(name) or self.label,
            # A message in a folder is often saved under its subject, which says nothing.
            folder_label=self.label if self.name else label_of(name),
            in_trash=self.in_trash or (bool(self.name) and is_trash(name)),
        )


class _Stream(io.RawIOBase):
    """A stream whose start has been read already; what follows is charged to a budget."""

    def __init__(
        self, start: bytes, rest: IO[bytes], spend: Callable[[int], None] | None = None
    ) -> None:
        self._start, self._rest, self._spend = io.BytesIO(start), rest, spend

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        if self._spend:
            self._spend(len(data))
        buffer[: len(data)] = data
        return len(data)


def read_file(file: IO[bytes], place: Place) -> Iterator[Item]:
    try:
        yield from _by_content(file, place)
    except Unreadable as error:
        yield Skipped(place.source, str(error), failure=True)
    except (*_DAMAGE, OSError) as error:
        cause = (
            getattr(error, "strerror", None) or "the archive is damaged or cut short; copy it again"
        )
        yield Skipped(place.source, cause, failure=True)


def _by_content(file: IO[bytes], place: Place) -> Iterator[Item]:
    start = file.read(READ_LIMIT)
    single = is_one_message(place.name, place.folder)

    def whole() -> IO[bytes]:
        return io.BufferedReader(_Stream(start, file))

    if not start.strip() and not (single and start):
        yield Skipped(place.source, "the file is empty")
    elif opener := next((o for magic, o in _COMPRESSED.items() if start.startswith(magic)), None):
        inner = replace(place, name=re.sub(r"\.(?:gz|bz2|xz)$", "", place.name))
        yield from _unpacked(opener(whole()), inner)
    elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield from _zip(file, start, place)
    elif start[257:262] == b"ustar":
        yield from _tar(whole(), place)
    elif _starts_as_mbox(start) and not (single and place.folder in MAILDIR_FOLDERS):
        yield from _mbox(whole(), place)
    elif (emlx := _EMLX.match(start)) and _is_mail(start[emlx.end() :]):  # Apple Mail's own files
        yield _message(start[emlx.end() :][: int(emlx[1])], place)
    elif (single and b"\0" not in start[:512]) or _is_lone_message(start, place):
        yield _message(start, place)
    elif layout := table.layout_of(start):
        yield from table.read_table(whole(), layout, place.source, place.label)
    elif mbox.has_separator(start):  # it starts in mid-message, like the rest of a stalled copy
        yield from _mbox(whole(), place)
    else:
        causes = (text for magic, text in _OTHER_FORMATS.items() if start.startswith(magic))
        yield Skipped(place.source, next(causes, _NOT_MAIL))


def _starts_as_mbox(start: bytes) -> bool:
    start = start[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    rest = without_envelope(start)
    return rest != start and (rest.startswith(b">From ") or bool(split_header(rest)[0]))


def _is_lone_message(start: bytes, place: Place) -> bool:
    return _is_mail(start) and not (place.name.endswith(".mbox") and mbox.has_separator(start))


def _is_mail(start: bytes) -> bool:
    header = split_header(without_envelope(start[:HEADER_LIMIT]).lstrip())[0]
    return bool(_MAIL_FIELD.search(header))


def _message(raw: bytes, place: Place) -> Item:
    message = Found(
        place.source, without_envelope(raw), place.folder_label, in_trash=place.in_trash
    )
    trashed = is_trashed_in_maildir(place.name, place.folder)
    return Skipped(place.source, DELETED, deleted=message) if trashed else message


def _mbox(file: IO[bytes], place: Place) -> Iterator[Item]:
    messages = mbox.split(file.read)
    if next(messages).strip():
        yield Skipped(place.source, "the file starts in the middle of a message")
    for number, raw in enumerate(messages, 1):
        if is_one_message(place.name, place.folder) and number == 1:
            yield _message(raw, place)
        else:
            yield as_stored(
                Found(f"{place.source}:{number}", raw, place.label, in_trash=place.in_trash)
            )


def _unpacked(file: IO[bytes], place: Place, charged: bool = True) -> Iterator[Item]:
    if place.nesting >= NESTING_LIMIT:
        raise Unreadable(f"archives are nested over {NESTING_LIMIT} deep; unpack it first")
    metered = io.BufferedReader(_Stream(b"", file, place.budget.spend if charged else None))
    return read_file(metered, replace(place, nesting=place.nesting + 1))


def _member(archive: Place, path: str) -> Place | None:
    place = archive
    names = PurePosixPath(path.replace("\\", "/").lstrip("/")).parts
    for depth, name in enumerate(names, 1):
        if is_bookkeeping(name, place.source, is_folder=depth < len(names)):
            return None
        place = place.enter(name)
    return place


def _tar(file: IO[bytes], archive: Place) -> Iterator[Item]:
    with tarfile.open(fileobj=file, mode="r|") as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # it would remember every one
            place = _member(archive, member.name)
            if place and member.isfile() and (content := tar.extractfile(member)):
                if member.size > archive.budget.left:
                    raise TooLarge
                # The bytes of a compressed tar are charged already.
                yield from _unpacked(
                    content, place, charged=member.issparse() or not archive.nesting
                )
            elif place and not member.isdir():
                yield Skipped(place.source, "links are not followed")
        if tar.fileobj.tell() - tar.offset < tarfile.BLOCKSIZE:  # no closing block
            raise EOFError


def _zip(file: IO[bytes], start: bytes, archive: Place) -> Iterator[Item]:
    if len(start) < READ_LIMIT:
        file = io.BytesIO(start)
    elif archive.nesting or not file.seekable():
        raise Unreadable(
            "a large zip file cannot be read from a pipe or another archive; unpack it first"
        )
    with zipfile.ZipFile(file) as zipped:
        if {"[Content_Types].xml", "mimetype"} & set(zipped.namelist()):
            yield Skipped(archive.source, "a spreadsheet or other office file; save it as CSV")
            return
        if sum(member.file_size for member in zipped.infolist()) > archive.budget.left:
            raise TooLarge
        for member in zipped.infolist():
            place = _member(archive, member.filename)
            if not place or member.is_dir():
                continue
            if member.flag_bits & 1:
                raise Unreadable("the zip file has a password; unpack it first")
            if stat.S_ISLNK(member.external_attr >> 16):
                yield Skipped(place.source, "links are not followed")
                continue
            with zipped.open(member) as content:
                yield from _unpacked(content, place)
