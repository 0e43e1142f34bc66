"""Cut named texts into words, pairs and letter groups, and hash them all at once in NumPy.

A feature is a 32-bit hash whose three low bits give its kind. The same arrays say where in the
text each one came from, which is how `explain` gets readable clues without a second tokenizer.
"""

import zlib
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Features = NDArray[np.uint32]
Positions = NDArray[np.intp]
Hashes = NDArray[np.uint64]

# The kinds of feature. The first three are the message's own text; the next three serve other
# fields, and the last two are whole phrases about the message.
# One of the kind AGAINST can only speak for spam, and does not water down the others.
LETTERS, PAIR, WORD, FAINT, PLAIN, STRONG, AGAINST, FACT = range(8)
# How much one feature of each kind counts. There are many groups and pairs for each word, so they
# count half; header fields and facts are few, and would drown in a long text at 1.
STRENGTHS = np.array([0.5, 0.5, 1.0, 0.5, 1.0, 1.6, 1.6, 1.6])
GROUP = 4  # letters in a group
TEXT_LIMIT = 2**15  # characters of all fields together

_BASE = 0x9E3779B97F4A7C15
_POWERS = np.full(TEXT_LIMIT, _BASE, np.uint64).cumprod()
_INVERSES = np.full(TEXT_LIMIT, pow(_BASE, -1, 2**64), np.uint64).cumprod() * np.uint64(_BASE)
_NONE = np.empty(0, np.uint64)
_MIX, _PAIR_MIX = np.uint64(0xD6E8FEB86659FD93), np.uint64(0xA0761D6478BD642F)
_HALF_MIXED, _LOW_HALF, _WITHOUT_KIND = np.uint64(29), np.uint64(32), ~np.uint64(7)

# Letters run together into words. Anything else stands alone: punctuation, emoji, and each
# character of the scripts that are written without spaces (CJK, Thai, Lao, Khmer, Burmese).
_SPACE, _LETTER, _ALONE = range(3)
_CLASSES = np.full(0x10000, _ALONE, np.uint8)
_CLASSES[:33] = _SPACE
for _first, _last in (
    (0x30, 0x39), (0x41, 0x5A), (0x61, 0x7A), (0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0xDFF),
    (0x10A0, 0x10FF), (0x1200, 0x137F), (0x1E00, 0x1FFF),
):  # fmt: skip
    _CLASSES[_first : _last + 1] = _LETTER


class Field(NamedTuple):
    name: str
    text: str
    word: int = STRONG
    pair: int = STRONG
    grouped: int = 0  # how many of its first characters also count in groups of letters


class Tokens(NamedTuple):
    """The features of some fields, and where they are in `text`, which has a line for each."""

    text: str
    words: Features
    pairs: Features
    groups: Features
    starts: Positions  # of each word
    ends: Positions
    owners: Positions  # the number of its field
    firsts: Positions  # the number of each pair's first word
    grouped: list[range]  # where the groups start


def kinds(features: Features) -> Features:
    return features & np.uint32(7)


def only_text(features: Features) -> Features:
    """Only those of the subject and the body."""
    return features[kinds(features) <= WORD]


def strengths(features: Features) -> NDArray[np.float64]:
    return STRENGTHS.take(kinds(features))


def keep_one_sided(features: Features, weights: NDArray[np.float32]) -> None:
    """Clear the weights by which a feature of the kind AGAINST would speak for ham."""
    weights[(kinds(features) == AGAINST) & (weights < 0)] = 0


def hash_facts(facts: Sequence[str], kind: int = FACT) -> Features:
    hashes = np.array([zlib.crc32(fact.encode("utf-8", "replace")) for fact in facts], np.uint64)
    return _finish(hashes, kind)


def tokenize(fields: Sequence[Field]) -> Tokens:
    """Each call into NumPy costs as much as a few hundred words do, so there are few of them."""
    text = "\n".join(["", *[field.text for field in fields]])[: TEXT_LIMIT - 1] + "\n"
    field_starts = list(accumulate([len(field.text) + 1 for field in fields], initial=1))
    codes = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
    # A polynomial hash of any stretch is a difference of two running sums, shifted back.
    sums = np.zeros(len(codes) + 1, np.uint64)
    (codes * _POWERS[: len(codes)]).cumsum(out=sums[1:])

    starts, ends = _bounds_of_words(codes)
    owners = np.array(field_starts[1:]).searchsorted(starts, "right")
    of_field = np.array([(_salt(each.name), each.word, each.pair) for each in fields], np.uint64)
    salts, word_kinds, pair_kinds = of_field.take(owners, axis=0).T
    words = (sums.take(ends) - sums.take(starts)) * _INVERSES.take(starts) + salts
    (firsts,) = (owners[1:] == owners[:-1]).nonzero()
    pairs = (words[:-1] * _PAIR_MIX + words[1:]).take(firsts)
    both = _finish(np.concatenate((words, pairs)), np.concatenate((word_kinds, pair_kinds[firsts])))

    groups, grouped = [_NONE], []
    for field, start in zip(fields, field_starts, strict=False):
        if field.grouped:
            stop = min(start + min(field.grouped, len(field.text)), len(codes)) - GROUP + 1
            stop = max(stop, start)
            stretches = sums[start + GROUP : stop + GROUP] - sums[start:stop]
            groups.append(stretches * _INVERSES[start:stop] + _salt(field.name))
            grouped.append(range(start, stop))
    letters = _finish(np.concatenate(groups), LETTERS, _PAIR_MIX)
    count = len(words)
    return Tokens(text, both[:count], both[count:], letters, starts, ends, owners, firsts, grouped)


def _bounds_of_words(codes: NDArray[np.uint32]) -> tuple[Positions, Positions]:
    """The text starts and ends with white space."""
    classes = _CLASSES.take(codes, mode="clip")
    (edges,) = ((classes[1:] != classes[:-1]) | (classes[1:] == _ALONE)).nonzero()
    edges += 1
    (words,) = classes.take(edges).nonzero()  # as opposed to _SPACE
    return edges.take(words), edges[1:].take(words)


def distinct(features: Features) -> Features:
    """Sorted and without repeats: only the presence of a feature counts."""
    features = features.copy()
    features.sort()
    keep = np.empty(len(features), bool)
    keep[:1] = True
    np.not_equal(features[1:], features[:-1], keep[1:])
    return features.compress(keep)


@cache
def _salt(name: str) -> int:
    return zlib.crc32(name.encode()) * _BASE % 2**64


def _finish(hashes: Hashes, kind: int | Hashes, mix: np.uint64 = _MIX) -> Features:
    """Mix all 64 bits into the top 29, and put the kind in the three below them."""
    mixed = hashes >> _HALF_MIXED
    mixed ^= hashes
    mixed *= mix
    mixed >>= _LOW_HALF
    mixed &= _WITHOUT_KIND
    mixed |= kind
    return mixed.astype(np.uint32)
