"""Cut named texts into words, pairs and letter groups, and hash them all at once in NumPy.

A feature is a 32-bit hash whose three low bits give its kind. The same arrays say where in the
text each one came from, which is how `explain` gets readable clues without a second tokenizer.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Features = NDArray[np.uint32]
Positions = NDArray[np.intp]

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
_INVERSES = np.full(TEXT_LIMIT, pow(_BASE, -1, 2**64), np.uint64).cumprod()
_MIX, _PAIR_MIX = np.uint64(0xD6E8FEB86659FD93), np.uint64(0xA0761D6478BD642F)
_HALF_MIXED, _LOW_HALF, _WITHOUT_KIND = np.uint64(29), np.uint64(32), ~np.uint32(7)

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


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    text: str
    word: int = STRONG
    pair: int = STRONG
    grouped: int = 0  # how many of its first characters also count in groups of letters


@dataclass(frozen=True, slots=True)
class Spans:
    features: Features
    starts: Positions
    ends: Positions


@dataclass(frozen=True, slots=True)
class Tokens:
    text: str
    field_starts: Positions
    words: Spans
    pairs: Spans
    groups: Spans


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
    hashes = np.array([zlib.crc32(fact.encode(errors="replace")) for fact in facts], np.uint64)
    return _finish(hashes, kind)


def tokenize(fields: Sequence[Field]) -> Tokens:
    text = ("\n" + "".join(field.text + "\n" for field in fields))[: TEXT_LIMIT - 1] + "\n"
    field_starts = np.array([1] + [len(field.text) + 1 for field in fields[:-1]]).cumsum()
    codes = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
    # A polynomial hash of any stretch is a difference of two running sums, shifted back.
    sums = (codes * _POWERS[: len(codes)]).cumsum()

    classes = _CLASSES.take(codes, mode="clip")
    (edges,) = ((classes[1:] != classes[:-1]) | (classes[1:] == _ALONE)).nonzero()
    (tokens,) = (classes[1:].take(edges[:-1]) != _SPACE).nonzero()
    before, last = edges.take(tokens), edges[1:].take(tokens)
    owners = field_starts[1:].searchsorted(before + 1, "right")
    salts = np.array([_salt(field.name) for field in fields], np.uint64)
    hashes = (sums.take(last) - sums.take(before)) * _INVERSES.take(before) + salts.take(owners)
    kinds = np.array([(field.word, field.pair) for field in fields], np.uint32)
    words = Spans(_finish(hashes, kinds[:, 0].take(owners)), before + 1, last + 1)

    (first,) = (owners[1:] == owners[:-1]).nonzero()
    joined = hashes.take(first) * _PAIR_MIX + hashes.take(first + 1)
    pair_kinds = kinds[:, 1].take(owners.take(first))
    pairs = Spans(_finish(joined, pair_kinds), words.starts.take(first), words.ends.take(first + 1))

    grouped, starts = [np.empty(0, np.uint64)], [np.empty(0, np.intp)]
    for field, start, salt in zip(fields, field_starts.tolist(), salts, strict=True):
        count = min(field.grouped, len(field.text), len(codes) - start) - GROUP + 1
        if count > 0:
            window = slice(start - 1, start - 1 + count)
            stretch = sums[window.start + GROUP : window.stop + GROUP] - sums[window]
            grouped.append(stretch * _INVERSES[window] + salt)
            starts.append(np.arange(start, start + count))
    group_starts = np.concatenate(starts)
    groups = Spans(
        _finish(np.concatenate(grouped), LETTERS, _PAIR_MIX), group_starts, group_starts + GROUP
    )
    return Tokens(text, field_starts, words, pairs, groups)


def distinct(features: Features) -> Features:
    """Sorted and without repeats: only the presence of a feature counts."""
    features = np.sort(features)
    keep = np.ones(len(features), bool)
    keep[1:] = features[1:] != features[:-1]
    return features.compress(keep)


@cache
def _salt(name: str) -> int:
    return zlib.crc32(name.encode()) * _BASE % 2**64


def _finish(hashes: NDArray[np.uint64], kind: int | Features, mix: np.uint64 = _MIX) -> Features:
    """Mix all 64 bits into the top 29, and put the kind in the three below them."""
    mixed = hashes >> _HALF_MIXED
    mixed ^= hashes
    mixed *= mix
    mixed >>= _LOW_HALF
    features = mixed.astype(np.uint32)
    features &= _WITHOUT_KIND
    features |= kind
    return features
