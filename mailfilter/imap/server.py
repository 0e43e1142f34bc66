"""The commands that we give a server. None marks mail as read. Messages go by their UIDs.

Each raises Declined if the server says no, and Trouble if the connection is of no more use.
"""

import contextlib
import imaplib
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from imapclient import ANSWERED, DELETED, IMAPClient
from imapclient.exceptions import ProtocolError

from mailfilter.errors import cause_of, printable
from mailfilter.imap import Declined, Trouble

_IDLE_SECONDS = 10  # IDLE covers one folder, so the others are looked at this often
_POLL_SECONDS = 5  # without IDLE
_UIDS_AT_ONCE = 500
_QUOTED = 200  # characters of the server's words


class Listed(NamedTuple):
    name: str
    levels: list[str]
    flags: frozenset[str]  # in lower case, without the backslash


class Extent(NamedTuple):
    """Of a folder."""

    validity: int  # under another, its UIDs mean other messages
    next_uid: int
    messages: int


class Summary(NamedTuple):
    uid: int
    header: bytes
    size: int
    received: float


class Server:
    def __init__(self, client: IMAPClient, secret: str) -> None:
        self._client, self._secret = client, secret

    @contextlib.contextmanager
    def _asking(self) -> Iterator[IMAPClient]:
        try:
            yield self._client
        except OSError as error:
            raise Trouble(f"the connection was lost: {cause_of(error)}") from None
        except imaplib.IMAP4.abort:  # its text, like the next one's, may quote mail
            raise Trouble("the connection was lost") from None
        except ProtocolError:
            raise Trouble("its server has sent what is not IMAP") from None
        except imaplib.IMAP4.error as error:
            said = printable(str(error).replace(self._secret, "...")[:_QUOTED])
            raise Declined(f"its server said: {said}") from None

    def offers(self, capability: str) -> bool:
        with self._asking() as client:
            return bool(client.has_capability(capability))

    def own_folders(self) -> list[Listed]:
        """Without those that others share with this user."""
        with self._asking() as client:
            spaces = client.namespace()[1:] if self.offers("NAMESPACE") else ()
            foreign = tuple(prefix for space in spaces for prefix, _ in space or () if prefix)
            return [
                Listed(
                    name,
                    name.split(delimiter.decode()) if delimiter else [name],
                    frozenset(flag.decode("latin-1").lower().lstrip("\\") for flag in flags),
                )
                for flags, delimiter, name in client.list_folders()
                if not name.startswith(foreign)
            ]

    def create(self, name: str) -> None:
        """Among the user's own folders, which some servers keep under `INBOX.`."""
        with self._asking() as client:
            own = client.namespace().personal if self.offers("NAMESPACE") else None
            prefix = own[0][0] if own else ""
            name = prefix + name.removeprefix(prefix)
            client.create_folder(name)
            client.subscribe_folder(name)

    def status(self, folder: str) -> Extent:
        """Cheaper than opening it."""
        with self._asking() as client:
            told = client.folder_status(folder, ("UIDVALIDITY", "UIDNEXT", "MESSAGES"))
        return Extent(told[b"UIDVALIDITY"], told[b"UIDNEXT"], told[b"MESSAGES"])

    def open(self, folder: str, to_change: bool = False) -> Extent:
        """The commands below are about the folder that was opened last."""
        with self._asking() as client:
            told = client.select_folder(folder, readonly=not to_change)
        next_uid = told.get(b"UIDNEXT") or self.status(folder).next_uid
        return Extent(told[b"UIDVALIDITY"], next_uid, told.get(b"EXISTS", 0))

    def uids_between(self, first: int, end: int) -> list[int]:
        with self._asking() as client:
            return sorted(uid for uid in client.search(f"UID {first}:{end - 1}") if uid >= first)

    def present(self, uids: Sequence[int]) -> set[int]:
        return {
            uid for uid, told in self._fetch(uids, "FLAGS") if DELETED not in told.get(b"FLAGS", ())
        }

    def summaries(self, uids: Sequence[int], fields: Sequence[str]) -> list[Summary]:
        """With those fields of the header."""
        header = f"BODY.PEEK[HEADER.FIELDS ({' '.join(fields)})]"
        found = []
        for uid, told in self._fetch(uids, "RFC822.SIZE", "INTERNALDATE", header):
            if (text := _section(told)) is not None:
                date = told.get(b"INTERNALDATE")
                received = date.timestamp() if date else time.time()
                found.append(Summary(uid, text, told.get(b"RFC822.SIZE") or 0, received))
        return found

    def messages(self, uids: Sequence[int], unless_answered: bool = False) -> dict[int, bytes]:
        """Those that are there, and not marked as deleted."""
        unwanted = {DELETED, ANSWERED} if unless_answered else {DELETED}
        return {
            uid: raw
            for uid, told in self._fetch(uids, "FLAGS", "BODY.PEEK[]")
            if (raw := _section(told)) and unwanted.isdisjoint(told.get(b"FLAGS", ()))
        }

    def content(self, uid: int) -> bytes | None:
        """Even if it is marked as deleted."""
        return next((_section(told) for _, told in self._fetch([uid], "BODY.PEEK[]")), None)

    def _fetch(self, uids: Sequence[int], *items: str) -> Iterator[tuple[int, dict[bytes, Any]]]:
        for start in range(0, len(uids), _UIDS_AT_ONCE):
            with self._asking() as client:
                found = client.fetch(uids[start : start + _UIDS_AT_ONCE], items)
            yield from found.items()

    def move(self, uid: int, folder: str) -> None:
        with self._asking() as client:
            client.move([uid], folder)

    def copy(self, uid: int, folder: str) -> None:
        with self._asking() as client:
            client.copy([uid], folder)

    def expunge(self, uid: int) -> None:
        """That one alone: a person may have marked others as deleted, and still want them."""
        with self._asking() as client:
            client.add_flags([uid], [DELETED], silent=True)
            client.uid_expunge([uid])

    def wait_for_news(self) -> None:
        """Return when the folder may have changed, or after some seconds."""
        if not self.offers("IDLE"):
            time.sleep(_POLL_SECONDS)
            return
        with self._asking() as client:
            client.idle()
            client.idle_check(_IDLE_SECONDS)
            client.idle_done()


def _section(told: dict[bytes, Any]) -> bytes | None:
    """Servers differ in how they spell its name back."""
    found = (value for name, value in told.items() if name.startswith(b"BODY["))
    return next((value for value in found if isinstance(value, bytes)), None)
