"""Which folders a store itself marks as Junk, Trash, Drafts or Sent, whatever they are called."""

import json
import os
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from mailfilter.mailboxes.labels import decoded

Use = Literal["junk", "trash", "drafts", "sent"]
_USE_OF_THUNDERBIRD_FLAG: dict[int, Use] = {
    0x40000000: "junk",
    0x100: "trash",
    0x400: "drafts",
    0x200: "sent",
}
_CACHE_LIMIT = 2**24  # bytes
_PROFILE_DEPTH = 4  # how far a folder of mail lies below its Thunderbird profile, at most
_DOVECOT_USE = re.compile(r'(?m)^\s*mailbox "?([^"\n{]+?)"? \{[^{}]*?special_use = "?([^\n]*)')


class SpecialUse:
    """For one input. It is told of each folder on the way down."""

    def __init__(self, path: Path) -> None:
        self._is_dovecots = os.path.exists(path / "dovecot-uidlist")
        self._thunderbirds: dict[tuple[str, ...], Use] = {}
        for folder in path.absolute().parents[:_PROFILE_DEPTH]:
            self._read_thunderbirds(folder)

    def enter(self, folder: Path, names: list[str]) -> None:
        self._is_dovecots |= any(name.startswith("dovecot") for name in names)
        if "folderCache.json" in names:
            self._read_thunderbirds(folder)

    def use_of(self, path: str) -> Use | None:
        if self._thunderbirds and (use := self._thunderbirds.get(_ending(path))):
            return use
        name = decoded(os.path.basename(path)).removeprefix(".").removeprefix("INBOX.")
        return _dovecots().get(name) if self._is_dovecots else None

    def _read_thunderbirds(self, profile: Path) -> None:
        cache_file = profile / "folderCache.json"
        try:
            if not cache_file.is_file() or cache_file.stat().st_size > _CACHE_LIMIT:
                return
            folders = json.loads(cache_file.read_bytes())
            for index_file, about in folders.items():
                for flag, use in _USE_OF_THUNDERBIRD_FLAG.items():
                    if about.get("flags", 0) & flag:
                        self._thunderbirds[_ending(index_file.removesuffix(".msf"))] = use
        except (OSError, ValueError, TypeError, AttributeError, RecursionError):
            return  # then names decide


def _ending(path: str) -> tuple[str, ...]:
    """The profile may have been copied from elsewhere, also from Windows."""
    return tuple(re.split(r"[/\\]", path)[-2:])


@cache
def _dovecots() -> dict[str, Use]:
    """Dovecot keeps special use in its settings, not in its Maildirs."""
    try:
        shown = subprocess.run(["doveconf", "-n"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return {
        name.replace("/", ".").removeprefix("INBOX."): use
        for name, uses in _DOVECOT_USE.findall(shown.decode(errors="replace"))
        for use in get_args(Use)
        if use in uses.lower()
    }
