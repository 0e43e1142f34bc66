"""Which parts of a message a mail client shows, and their text."""

import re
from collections.abc import Iterator

from mailfilter.message.decoding import decode, undo_transfer_encoding
from mailfilter.message.html import Page
from mailfilter.message.mime import Part

_PART_LIMIT = 200  # that are read; they are not empty
_EVENT_TEXT = re.compile(r"(?mi)^(?:summary|description|location)(?:;[^:\n]{0,300})?:(.*)")


class Shown:
    def __init__(self, root: Part) -> None:
        self.page: Page | None = None
        self._parts_left = _PART_LIMIT
        # Attachments are read only if there is nothing else, for the reader must open them.
        self.text = self._text(root, attachments=False)
        has_body = self.text.strip() or (self.page and self.page.images)
        if not has_body and any(part.is_attached for part in filled_parts(root)):
            self.text = self._text(root, attachments=True)

    @property
    def ran_into_limit(self) -> bool:
        return self._parts_left < 0 or bool(self.page and self.page.ran_into_limit)

    def _text(self, part: Part, attachments: bool) -> str:
        children = [child for child in part.children if _is_filled(child)]
        if not part.children:
            is_wanted = part.kind == "calendar" or part.is_attached == attachments
            return self._text_of_leaf(part) if is_wanted and part.content else ""
        if part.about.content_type == "multipart/alternative":
            wanted = [c for c in children if attachments or c.kind != "attached"]
            children = _chosen_alternatives(wanted)
        elif part.about.content_type == "multipart/related":
            # The rest shows only where the one that is named, or the first with text, refers to it.
            with_text = [child for child in children if child.kind or child.children]
            children = sorted(with_text, key=lambda child: not child.is_start)[:1]
        return "\n".join(self._text(child, attachments) for child in children)

    def _text_of_leaf(self, part: Part) -> str:
        self._parts_left -= 1
        if self._parts_left < 0:
            return ""
        content = undo_transfer_encoding(bytes(part.content.lstrip(b"\n")), part.about.encoding)
        text = decode(content, part.about.charset)
        if part.kind == "calendar":
            found = _EVENT_TEXT.findall(re.sub(r"\r?\n[ \t]", "", text))
            return re.sub(r"\\([,;\\])", r"\1", re.sub(r"\\[nN]", " ", "\n".join(found)))
        if part.about.content_type != "text/html":
            return text
        self.page = self.page or Page()
        return self.page.read(text)


def _chosen_alternatives(children: list[Part]) -> list[Part]:
    """The last with HTML, or else the last with any text; and an invitation beside it."""

    def those_with(*types: str) -> list[Part]:
        return [
            child
            for child in children
            if any(part.about.content_type.startswith(types) for part in filled_parts(child))
        ]

    invitations = [child for child in children if child.kind == "calendar"]
    body = those_with("text/html") or those_with("text/plain") or those_with("text/", "message/")
    return [child for child in body if child.kind != "calendar"][-1:] + invitations[-1:]


def _is_filled(part: Part) -> bool:
    return bool(part.children or part.about.filename or not part.is_blank)


def filled_parts(root: Part) -> Iterator[Part]:
    """In their order, without the empty ones and the containers that only wrap one other."""
    stack = [root]
    while stack:
        part = stack.pop()
        children = [child for child in part.children if _is_filled(child)]
        only_wraps = len(children) == 1 and part.kind == "preamble"
        if not only_wraps:
            yield part
        stack += reversed(children)
