"""Score messages outside any delivery. There is no envelope."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mailfilter.config import Settings
from mailfilter.cores import in_processes
from mailfilter.errors import UserError
from mailfilter.mailboxes import Found, Skipped
from mailfilter.model import store
from mailfilter.model.scorer import Scorer
from mailfilter.operations.model import LiveModel
from mailfilter.policy import Decision, Envelope
from mailfilter.screening import screen
from mailfilter.training.sources import read_source, require_sources


class Scored(NamedTuple):
    source: str
    decision: Decision


def score(settings: Settings, model: LiveModel, path: Path) -> Iterator[Scored | Skipped]:
    items = read_source(settings, path)
    jobs = ((item, item.raw if isinstance(item, Found) else None) for item in items)
    for item, decision in in_processes(partial(_decide, settings, model.stored.folder), jobs):
        if decision:
            yield Scored(item.source, decision)
        elif isinstance(item, Skipped) and not item.about_labels:
            yield item


def _decide(settings: Settings, model: Path, raw: bytes) -> Decision:
    return screen(raw, Envelope(), _scorer(model), settings).decision


@lru_cache(1)
def _scorer(folder: Path) -> Scorer:
    stored = store.read(folder)
    return Scorer(stored.version, stored.weights)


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
