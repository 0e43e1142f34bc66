"""Read what a person names: a path, or the id of a message in the journal."""

from collections.abc import Iterator
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.journal import copies, reading
from mailfilter.journal.entry import Entry
from mailfilter.mailboxes import Found, Item, read_path, require_paths
from mailfilter.message.excerpt import Excerpt
from mailfilter.state import State


def require_sources(settings: Settings, paths: list[Path], with_copies: bool = True) -> None:
    state = State(settings.state_dir)
    for path in paths:
        entry = reading.entry_named(state, path)
        if not entry:
            require_paths([path])
        elif with_copies:
            copies.require(state, entry)


def read_source(
    settings: Settings, path: Path, follow_links: bool = True, labelled: bool = False
) -> Iterator[Item]:
    """A copy is one message, even if its sender has made it look like a mailbox."""
    state = State(settings.state_dir)
    if entry := reading.entry_named(state, path):
        yield Found(str(path), excerpt_of_copy(state, entry))
    else:
        yield from read_path(path, settings.limits.unpacked_size, follow_links, labelled)


def excerpt_of_copy(state: State, entry: Entry) -> bytes:
    excerpt = Excerpt()
    for piece in copies.pieces_of(copies.require(state, entry)):
        excerpt.add(piece)
    return excerpt.finish()
