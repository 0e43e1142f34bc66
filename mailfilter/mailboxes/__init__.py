"""Mailboxes as people have them, told by content and streamed. Nothing in them is run."""

from mailfilter.mailboxes.items import Found, Item, Skipped
from mailfilter.mailboxes.walk import NO_PERMISSION, read_path, require_paths

__all__ = ["NO_PERMISSION", "Found", "Item", "Skipped", "read_path", "require_paths"]
