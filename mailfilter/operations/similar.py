"""Find the taught examples that are most like a message."""

import heapq
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mailfilter.config import Settings
from mailfilter.examples import Database, database, features, texts
from mailfilter.label import Label
from mailfilter.message.canonical import canonical
from mailfilter.message.features import features as features_in
from mailfilter.message.hashing import Features
from mailfilter.message.parse import parse
from mailfilter.state import State

_SHOWN, _CANDIDATES = 3, 200
_LEAST_LIKENESS = 0.03  # any two messages in one language have about this
_TABLE_BITS = 22  # of a feature; with fewer, more of an example's features match by accident


@dataclass(frozen=True)
class Similar:
    example: int
    label: Label
    likeness: float  # 1 for the same message
    message: str
    identity: str


def most_like(settings: Settings, raw: bytes) -> list[Similar]:
    """No examples if the database is damaged, which `status` reports."""
    with (
        suppress(database.Damaged),
        database.for_reading(State(settings.state_dir)) as db,
        database.transaction(db),
    ):
        return _nearest(db, features_in(parse(canonical(raw))))
    return []


def _nearest(db: Database, message: Features) -> list[Similar]:
    """By the cosine of their features, where a rare one weighs more.

    A quick pass over all examples picks some; rarity is that among those.
    """
    shift = np.uint32(32 - _TABLE_BITS)
    in_message = np.zeros(2**_TABLE_BITS, bool)
    in_message[message >> shift] = True
    candidates = heapq.nlargest(
        _CANDIDATES,
        features.all_cached(db),
        key=lambda row: np.count_nonzero(in_message.take(row[1] >> shift)) ** 2 / len(row[1]),
    )
    every = [message, *(found for _, found in candidates)]
    _, columns, counts = np.unique(np.concatenate(every), return_inverse=True, return_counts=True)
    weights = np.log((len(every) + 1) / counts)
    own, *others = np.split(columns, np.cumsum([len(each) for each in every[:-1]]))
    shared = np.zeros_like(weights)
    shared[own] = weights[own]
    cosines = [shared[each].sum() / np.sqrt(shared.sum() * weights[each].sum()) for each in others]
    best = sorted(zip(cosines, (example for example, _ in candidates), strict=True), reverse=True)
    return [
        _similar(db, example, float(cosine))
        for cosine, example in best[:_SHOWN]
        if cosine >= _LEAST_LIKENESS
    ]


def _similar(db: Database, example: int, likeness: float) -> Similar:
    message = features.mail_of(db, example).in_brief()
    return Similar(
        example,
        texts.label_of(db, example),
        likeness,
        message,
        texts.identity_of(db, example).hex(),
    )
