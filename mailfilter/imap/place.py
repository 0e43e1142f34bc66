"""An account's folder in the state directory, and the note of its trouble."""

import contextlib
import hashlib
import re
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.config.settings import Account
from mailfilter.state import State, replace_file


def name_of(account: Account) -> str:
    mark = hashlib.sha256(str(account).lower().encode()).hexdigest()[:8]
    return f"{re.sub('[^a-z0-9]', '_', account.user[:60].lower())}-{mark}"


def folder_of(state: State, account: Account) -> Path:
    return state.accounts / name_of(account)


def note_trouble(state: State, account: Account, trouble: str | None) -> None:
    path = folder_of(state, account) / "trouble.txt"
    with contextlib.suppress(OSError):  # the log has it too
        if trouble:
            replace_file(path, trouble.encode())
        else:
            path.unlink(missing_ok=True)


def troubles(settings: Settings) -> list[str]:
    found = []
    for account in settings.accounts:
        with contextlib.suppress(OSError):
            path = folder_of(State(settings.state_dir), account) / "trouble.txt"
            found.append(f"{account}: {path.read_text(errors='replace')}")
    return found
