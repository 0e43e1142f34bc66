"""Messages that were taught singly, kept so that each is judged as taught when it comes again.

Weights alone cannot promise that: one example does not outweigh a thousand. A correction is kept
as its sender and samples of its subject and its text, and a near copy is a message of about its
size that has most of both. The subject counts because a short message is mostly its signature.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.message.features import words_of_subject
from mailfilter.message.hashing import AGAINST, FACT, WORD, Features, hash_facts, kinds
from mailfilter.message.parse import Mail
from mailfilter.message.sender import address_fact
from mailfilter.model.score import Score

_SAMPLE_SIZE, _SUBJECT_WORDS = 48, 12
_LEAST_OF_SUBJECT = 0.5
_LEAST_SHARED = 0.8  # of the sample; less would reach a sender's next newsletter by its footer
_LEAST_SHARED_IF_SHORT = 1 / 3
_MOST_GROWTH = 1.25
_ONE_WORD = 12  # features; about what comes and goes with one changed word or number
_AS_HAM, _AS_SPAM = -4.6, 6.5  # log odds: 0.01, and just under the default for rejecting

RECORD = np.dtype(
    [
        ("sender", "<u4"),
        ("checksum", "<u4"),  # of all its features
        ("size", "<u4"),  # how many features its content has
        ("is_spam", "<u4"),
        ("subject", "<u4", _SUBJECT_WORDS),  # zeros if it has none
        ("sample", "<u4", _SAMPLE_SIZE),
        ("name", "<u8"),  # of its example
    ]
)
Records = NDArray[np.void]


def name_of(identity: bytes) -> int:
    return int.from_bytes(identity[:8])


def record_of(identity: bytes, features: Features, header: Mail, is_spam: bool) -> tuple[Any, ...]:
    content = _content(features)
    # Features are sorted hashes, so the first are a fair sample. A few are repeated to fill it.
    sample = np.resize(content, _SAMPLE_SIZE)
    subject = np.resize(words_of_subject(header), _SUBJECT_WORDS)
    (sender,) = hash_facts([address_fact(header)])
    return sender, _checksum(features), len(content), is_spam, subject, sample, name_of(identity)


def table_of(records: Iterable[tuple[Any, ...]]) -> Records:
    return in_order(np.array(list(records), RECORD))


def in_order(records: Records) -> Records:
    return records[np.lexsort((records["name"], records["checksum"], records["sender"]))]


class Corrections:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._senders = np.ascontiguousarray(records["sender"])

    def apply(self, score: Score, features: Features) -> Score:
        if not len(self._records) or not len(theirs := self._of_sender(features)):
            return score
        shared, is_same = _shared(theirs, features), theirs["checksum"] == _checksum(features)
        if not (shared.any() or is_same.any()):
            return score
        # The very message if it is there; of near copies that are equally near, a ham.
        if not theirs["is_spam"][np.lexsort((theirs["is_spam"] == 0, shared, is_same))[-1]]:
            return Score(min(score.log_odds, _AS_HAM), "accept", corrected=True)
        return score if score.log_odds > _AS_SPAM else Score(_AS_SPAM, "flag", corrected=True)

    def _of_sender(self, features: Features) -> Records:
        facts = features[kinds(features) == FACT]
        starts, ends = (self._senders.searchsorted(facts, side) for side in ("left", "right"))
        found = np.argmax(ends - starts)  # one of the facts names the sender
        return self._records[starts[found] : ends[found]]


def _shared(records: Records, features: Features) -> NDArray[np.float64]:
    """For each record, how much of its sample the message has; 0 unless it is a near copy."""
    size, sizes = len(_content(features)), records["size"]
    fits = np.maximum(sizes, size) <= _MOST_GROWTH * np.minimum(sizes, size) + _ONE_WORD
    subjects = records["subject"][fits]
    fits[fits] = (_part_found(subjects, features) >= _LEAST_OF_SUBJECT) | (subjects[:, 0] == 0)
    shared = np.zeros(len(records))
    shared[fits] = _part_found(records["sample"][fits], features)
    shared[fits & (sizes == 0)] = size <= 1
    least = np.clip(1 - _ONE_WORD / (sizes + 1), _LEAST_SHARED_IF_SHORT, _LEAST_SHARED)
    return np.where(shared >= least, shared, 0)


def _part_found(samples: Features, features: Features) -> NDArray[np.float64]:
    found = features.take(features.searchsorted(samples), mode="clip") == samples
    part: NDArray[np.float64] = found.mean(axis=1)
    return part


def _content(features: Features) -> Features:
    """The text; and the types of attachment, which are all that some messages have."""
    kind = kinds(features)
    content: Features = features[(kind <= WORD) | (kind == AGAINST)]
    return content


def _checksum(features: Features) -> int:
    return zlib.crc32(features.astype("<u4").tobytes())
