"""Read one input, and give each of its messages a label."""

from collections.abc import Iterator

from mailfilter.config import Settings
from mailfilter.mailboxes import NO_PERMISSION, Found, Label, Skipped, read_path
from mailfilter.training.progress import Progress
from mailfilter.training.receipt import Lesson, Receipt


def labelled_messages(
    receipt: Receipt, settings: Settings, progress: Progress
) -> Iterator[tuple[Found, Label]]:
    """What is skipped goes on the receipt. So does a failure, and reading stops there."""
    lesson, read = receipt.lesson, 0
    limit, told = settings.limits.unpacked_size, lesson.intent is not None
    for item in read_path(lesson.path, limit, follow_links=not lesson.dropped, labelled=told):
        if isinstance(item, Skipped) and item.deleted and lesson.intent == "forget":
            item = item.deleted
        if isinstance(item, Skipped):
            receipt.skip(item.source, item.reason)
            if item.failure:
                receipt.failure = _about(item.source, item.reason, lesson)
                receipt.remedy = "sudo" if item.reason == NO_PERMISSION else None
                return
            continue
        label = "ham" if lesson.intent == "forget" else item.label or lesson.intent or item.default
        if label is None:
            receipt.failure = f"nothing says whether {item.source} is ham or spam"
            receipt.remedy = "label"
            return
        if item.in_trash and label == "ham" and lesson.intent != "forget":
            receipt.skip(item.source, "in Trash, where ham and spam are mixed")
            continue
        read += 1
        progress(f"Reading {lesson.path.name}", read, None)
        yield item, label
    if not read:
        causes = [_about(sources[0], reason, lesson) for reason, sources in receipt.named.items()]
        receipt.failure = "; ".join(causes[:3]) or "it holds no messages"


def _about(source: str, reason: str, lesson: Lesson) -> str:
    inside = source.removeprefix(str(lesson.path))
    return f"{lesson.path.name}{inside}: {reason}" if inside else reason
