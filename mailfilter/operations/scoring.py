"""Score messages outside any delivery. There is no envelope."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.mailboxes import Found, Skipped
from mailfilter.model.scorer import Scorer
from mailfilter.operations.model import LiveModel
from mailfilter.policy import Decision, Envelope
from mailfilter.screening import screen
from mailfilter.training.sources import read_source, require_sources


class Scored(NamedTuple):
    source: str
    decision: Decision


def score(settings: Settings, model: LiveModel, path: Path) -> Iterator[Scored | Skipped]:
    scorer = Scorer(model.stored.version, model.stored.weights)
    for item in read_source(settings, path):
        if isinstance(item, Found):
            yield Scored(item.source, screen(item.raw, Envelope(), scorer, settings).decision)
        elif not item.about_labels:
            yield item


def one_message(settings: Settings, source: Path) -> Found:
    """`score` calls the third message of a mailbox NAME:3, and one in an archive NAME/MEMBER."""
    containers = (source, Path(re.sub(r":\d+$", "", str(source))), *source.parents)
    path = next((path for path in containers if path.is_file()), source)
    require_sources(settings, [path])
    causes = []

    def candidates() -> Iterator[Found]:
        for item in read_source(settings, path):
            if path == source or item.source == str(source):
                if isinstance(item, Found):
                    yield item
                else:
                    causes.append(item.reason)

    messages = list(islice(candidates(), 2 if path == source else 1))
    if not messages:
        raise UserError(f"{source}: {causes[0] if causes else 'no such message'}")
    if len(messages) > 1:
        raise UserError(
            f"{source} holds several messages; name one as `mailfilter score` does, "
            f"such as {messages[0].source}"
        )
    return messages[0]
