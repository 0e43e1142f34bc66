"""Tell what a file is by its content, and read it: a message, an mbox, a table or an archive."""

import io
import re
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import IO

from mailfilter.mailboxes import foreign, mbox, streams, table
from mailfilter.mailboxes.items import Found, Item, Skipped, Unreadable
from mailfilter.mailboxes.labels import LABEL_OF_ROLE, Role, decoded, is_sent, role_of, within
from mailfilter.mailboxes.special_use import Use
from mailfilter.mailboxes.stores import (
    DELETED,
    MAILDIR_FOLDERS,
    GmailLabels,
    as_stored,
    is_bookkeeping,
    is_one_message,
    is_trashed_in_maildir,
)
from mailfilter.mailboxes.streams import pieces_of, stream_of
from mailfilter.message.excerpt import START_LIMIT, Excerpt
from mailfilter.message.header import HEADER_LIMIT, has_only_cr, split_header, without_envelope

NESTING_LIMIT = 4
_USUAL_SIZE = 2**16  # bytes of a file; making room for more would cost more than reading it
_DAMAGE = (*streams.DAMAGE, tarfile.TarError, zipfile.BadZipFile, NotImplementedError)
_MAIL_FIELD = re.compile(
    rb"^(?:from|to|subject|date|received|return-path|message-id|mime-version|content-type)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
_EMLX = re.compile(rb"(\d{1,10}) *\n(?=[!-9;-~]+:)")
_NOT_MAIL = (
    "not mail, a mailbox, or a CSV file in Unicode or Windows-1252 with columns such as IsSpam,Text"
)
# Files that people keep beside their mail, and that no store keeps mail in.
_NEVER_MAIL = re.compile(
    r"(?i).*\.(?:pdf|jpe?g|png|gif|svg|webp|heic|docx?|xlsx?|pptx?|od[tsp]|ics|vcf|mp[34]|md|css|js)"
)


class TooLarge(Exception):
    """An archive unpacks to more than the limit."""


@dataclass
class Budget:
    """How many more bytes may come out of the archives in one input."""

    left: int

    def spend(self, piece: bytes) -> bytes:
        self.left -= len(piece)
        if self.left < 0:
            raise TooLarge
        return piece


@dataclass(frozen=True)
class Place:
    """Where a file is, and what the names on the way there say about it."""

    source: str
    budget: Budget
    name: str = ""
    folder: str = ""
    role: Role | None = None
    folder_role: Role | None = None  # without what its own name says
    is_sent: bool = False
    nesting: int = 0

    def enter(self, name: str, marked: Use | None = None) -> "Place":
        """`marked` is the use that its store gives it."""
        role = within(self.role, None if marked == "sent" else marked or role_of(name))
        return replace(
            self,
            source=f"{self.source}/{name}" if self.name else self.source,
            name=name,
            folder=self.name,
            role=role,
            is_sent=self.is_sent or marked == "sent" or is_sent(name),
            # A message in a folder is often saved under its subject, which says nothing.
            folder_role=self.role if self.name else role,
        )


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
    start = file.read(_USUAL_SIZE)
    if len(start) == _USUAL_SIZE:
        start += file.read(START_LIMIT - _USUAL_SIZE)
    single = is_one_message(place.name, place.folder)
    pieces = pieces_of(file, start)
    if has_only_cr(start) and b"\0" not in start[:512] and not streams.decompressor(start):
        start, pieces = start.replace(b"\r", b"\n"), (p.replace(b"\r", b"\n") for p in pieces)

    if not start.strip() and not (single and start):
        yield Skipped(place.source, "the file is empty")
    elif opener := streams.decompressor(start):
        inner = replace(place, name=re.sub(r"\.(?:gz|bz2|xz|zst)$", "", place.name))
        yield from _unpacked(opener(stream_of(pieces)), inner)
    elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield from _zip(file, start, place)
    elif start[257:262] == b"ustar":
        yield from _tar(stream_of(pieces), place)
    elif store := foreign.foreign_store(place.name, start):
        raise Unreadable(store)
    elif _starts_as_mbox(start) and not (single and place.folder in MAILDIR_FOLDERS):
        yield from _mbox(stream_of(pieces), place)
    elif (emlx := _EMLX.match(start)) and _is_mail(start[emlx.end() :]):  # Apple Mail's own files
        yield _message(_excerpt(pieces, emlx.end(), int(emlx[1])), place)
    elif (single and b"\0" not in start[:512]) or _is_lone_message(start, place):
        yield _message(_excerpt(pieces), place)
    elif layout := table.layout_of(start):
        label = LABEL_OF_ROLE.get(place.role)
        yield from table.read_table(stream_of(pieces), layout, place.source, label)
    elif mbox.has_separator(start):  # it starts in mid-message, like the rest of a stalled copy
        yield from _mbox(stream_of(pieces), place)
    elif foreign.is_office_file(start):
        yield Skipped(place.source, "an Outlook or Excel file; save it as .eml or CSV")
    else:
        yield Skipped(place.source, _NOT_MAIL, may_be_mail=not _NEVER_MAIL.fullmatch(place.name))


def _excerpt(pieces: Iterator[bytes], skip: int = 0, length: int = 2**63) -> bytes:
    excerpt = Excerpt()
    for piece in pieces:
        piece, skip = piece[skip:][:length], 0
        excerpt.add(piece)
        length -= len(piece)
    return excerpt.finish()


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
    folder = place.source.rpartition("/")[0]
    if place.folder in MAILDIR_FOLDERS:
        folder = folder.rpartition("/")[0]
    raw, role = without_envelope(raw), place.folder_role
    message = Found(place.source, raw, role, decoded(folder), is_sent=place.is_sent)
    trashed = is_trashed_in_maildir(place.name, place.folder)
    return Skipped(place.source, DELETED, deleted=message) if trashed else message


def _mbox(file: IO[bytes], place: Place) -> Iterator[Item]:
    messages, gmail = mbox.split(file.read), GmailLabels()
    if next(messages).strip():
        yield Skipped(place.source, "the file starts in the middle of a message")
    for number, raw in enumerate(messages, 1):
        if is_one_message(place.name, place.folder) and number == 1:
            yield _message(raw, place)
        else:
            message = Found(f"{place.source}:{number}", raw, place.role, decoded(place.source))
            yield as_stored(replace(message, is_sent=place.is_sent), gmail)
    if problem := gmail.problem():
        yield Skipped(place.source, problem, failure=True, about_labels=True)


def _unpacked(file: IO[bytes], place: Place, charged: bool = True) -> Iterator[Item]:
    if place.nesting >= NESTING_LIMIT:
        raise Unreadable(f"archives are nested over {NESTING_LIMIT} deep; unpack it first")
    pieces = map(place.budget.spend, pieces_of(file)) if charged else pieces_of(file)
    return read_file(stream_of(pieces), replace(place, nesting=place.nesting + 1))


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
    if len(start) < START_LIMIT:
        file = io.BytesIO(start)
    elif archive.nesting or not file.seekable():
        raise Unreadable(
            "a large zip file cannot be read from a pipe or another archive; unpack it first"
        )
    with zipfile.ZipFile(file) as zipped:
        if {"[Content_Types].xml", "mimetype"} & set(zipped.namelist()):
            yield Skipped(archive.source, "a spreadsheet or other office file; save it as CSV")
            return
        if any("com.microsoft.__Messages/" in name for name in zipped.namelist()):
            raise Unreadable(foreign.OUTLOOK_FOR_MAC)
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
