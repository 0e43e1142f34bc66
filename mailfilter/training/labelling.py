"""Read one input, and give each of its messages a label or a reason to be left out."""

from collections.abc import Iterator
from dataclasses import replace

from mailfilter.config import Settings
from mailfilter.label import Label
from mailfilter.mailboxes import NO_PERMISSION, Found, Skipped
from mailfilter.mailboxes.labels import Role
from mailfilter.message.wrappers import unwrap
from mailfilter.progress import Progress
from mailfilter.training.receipt import Input, Receipt
from mailfilter.training.sources import read_source

_NEVER_HAM: dict[Role | None, str] = {
    "trash": "in Trash, where ham and spam are mixed",
    "quarantine": "in a quarantine, where ham and spam are mixed",
    "doubtful": "its name mentions spam; to learn it, name it after --ham or --spam",
}


def labelled_messages(
    receipt: Receipt, settings: Settings, progress: Progress
) -> Iterator[tuple[Found, Label]]:
    """What is skipped goes on the receipt. So does a failure, and reading stops there."""
    given, read, unread = receipt.input, 0, 0
    told = given.intent is not None and not given.from_pattern
    for item in read_source(settings, given.path, not given.dropped, told):
        if isinstance(item, Skipped) and given.intent == "forget":
            if item.about_labels:
                continue
            item = item.deleted or item
        if isinstance(item, Skipped):
            receipt.skip(item.source, item.reason)
            unread += item.may_be_mail
            if item.failure:
                receipt.failure = _about(item.source, item.reason, given)
                receipt.remedy = "sudo" if item.reason == NO_PERMISSION else None
                return
        elif label := _label(item, receipt):
            read += 1
            progress(f"Reading {given.path.name}", read, None)
            yield from ((original, label) for original in _originals(item, label, receipt))
        elif receipt.failure:
            return
    causes = [_about(sources[0], reason, given) for reason, sources in receipt.named.items()]
    causes += (reason for _, reason in receipt.left_out)
    if not read and not (given.from_pattern and not unread):
        receipt.failure = "; ".join(causes[:3]) or "it holds no messages"
    elif unread > read:
        receipt.failure = f"most of it cannot be read ({unread} files or rows): {causes[0]}"


def _label(message: Found, receipt: Receipt) -> Label | None:
    """None if it is left out or fails the input; the receipt says which."""
    intent = receipt.input.intent
    if intent == "forget":
        return "spam"  # so that a forwarded original is found too
    if message.role == "unclear":
        receipt.failure = (
            f"the name of {message.folder or message.source} does not say clearly whether it "
            "holds spam; rename it, or learn the folders one by one with --ham and --spam"
        )
        return None
    label = message.label or intent or message.default
    if receipt.input.from_pattern:
        label = message.label or message.default or intent
    if message.is_sent:
        label = label or "ham"
    if message.role == "drafts":
        receipt.leave_out(message.folder, "drafts are not mail that anyone got")
    elif message.role in _NEVER_HAM and label == "ham":
        receipt.leave_out(message.folder, _NEVER_HAM[message.role])
    elif label is None:
        receipt.failure = f"nothing says whether {message.source} is ham or spam"
        receipt.remedy = "label"
    else:
        return label
    return None


def _originals(message: Found, label: Label, receipt: Receipt) -> list[Found]:
    unwrapped = unwrap(message.raw, label == "spam")
    if not unwrapped:
        return [message]
    originals = [replace(message, raw=raw) for raw in unwrapped.originals]
    if receipt.input.intent == "forget":  # a forward may have been learned as ham, whole
        return [*originals, message] if unwrapped.wrapper == "forward" else originals
    receipt.unwrapped[unwrapped.wrapper] += 1
    return originals


def _about(source: str, reason: str, given: Input) -> str:
    inside = source.removeprefix(str(given.path))
    return f"{given.path.name}{inside}: {reason}" if inside else reason
