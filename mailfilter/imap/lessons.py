"""Hand mail over to be learned, by the folders that the daemon watches."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from mailfilter.config.settings import Account
from mailfilter.imap import place
from mailfilter.imap.folders import INBOX, Folders
from mailfilter.imap.ledger import Ledger
from mailfilter.imap.server import Server
from mailfilter.label import Label
from mailfilter.mailboxes import mbox
from mailfilter.message.excerpt import excerpt_of
from mailfilter.portions import portions
from mailfilter.progress import Progress
from mailfilter.state import State, replace_file

# Of a folder, the first run learns the newest mail within these. Providers limit what one may
# download in a day, and a large message teaches no more than a small one.
_MOST_MESSAGES, _MOST_BYTES, _LARGEST = 20_000, 500 * 2**20, 5 * 2**20
_BYTES_AT_ONCE = 8 * 2**20


def hand_over_move(state: State, account: Account, raw: bytes, label: Label) -> None:
    """As the Dovecot hook does."""
    user = re.sub(r"[^A-Za-z0-9@._+-]", "_", account.user[:100])
    name = f"{time.time_ns()}-{os.urandom(8).hex()}-{user}.{label}.eml"
    replace_file(state.moves / name, raw)


def first_lesson(state: State, account: Account) -> Path:
    """Where an account's mail waits to be learned."""
    return state.drop / f"account-{place.name_of(account)}"


def hand_over_mailbox(
    lesson: Path, server: Server, ledger: Ledger, folders: Folders, progress: Progress
) -> None:
    """The Inbox as ham and Junk as spam, unless both are empty."""
    draft = lesson.with_name(f".{lesson.name}")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(0o700)
    junks = [name for name, role in folders.roles.items() if role == "junk"]
    for label, names in (("ham", [INBOX]), ("spam", junks)):
        with (draft / f"{label}.mbox").open("wb") as file:
            for name in names:
                file.writelines(_entries(name, server, ledger, progress))
            is_empty = not file.tell()
        if is_empty:
            os.unlink(file.name)
    if any(draft.iterdir()):
        draft.rename(lesson)
    else:
        draft.rmdir()


def discard_learned(state: State, lesson: Path) -> None:
    """It was only a copy. Its receipt stays."""
    for folder in filter(Path.is_dir, state.done.glob(f"{lesson.name}*")):
        shutil.rmtree(folder, ignore_errors=True)


def _entries(folder: str, server: Server, ledger: Ledger, progress: Progress) -> Iterator[bytes]:
    chosen, room = [], _MOST_BYTES
    for stay in ledger.newest_in(folder, server.open(folder).validity, _MOST_MESSAGES):
        if stay.size <= min(_LARGEST, room):
            chosen.append(stay)
            room -= stay.size
    done = 0
    for some in portions(chosen[::-1], lambda stay: stay.size, _BYTES_AT_ONCE):
        progress(f"Fetching {folder}", done, len(chosen))
        found = server.messages([stay.uid for stay in some])
        for stay in some:
            if stay.uid in found:
                yield mbox.entry(excerpt_of(found[stay.uid]), time.gmtime(max(stay.received, 0)))
        done += len(some)
