"""How the examples scored while they were held out, kept so that any threshold can be priced."""

import math
from array import array
from collections.abc import Iterable
from typing import Literal, NamedTuple

from mailfilter.model.score import Score

_ALLOWING = {"flag": ("flag", "reject"), "reject": ("reject",)}


class Rates(NamedTuple):
    """The share of each label that a threshold would catch."""

    threshold: float
    ham: float
    spam: float


def pack(ham: Iterable[Score], spam: Iterable[Score]) -> bytes:
    """The content of held_out.bin: for flagging and then for rejecting, the log odds of each ham
    and then of each spam, as 32-bit floats. Where doubt rules the action out, minus infinity.
    """
    scores = [*ham, *spam]
    return array(
        "f",
        (
            score.log_odds if score.at_most in allowing else -math.inf
            for allowing in _ALLOWING.values()
            for score in scores
        ),
    ).tobytes()


def log_odds(packed: bytes, action: Literal["flag", "reject"]) -> "array[float]":
    """Of each ham and then of each spam, both by identity."""
    values = array("f", packed)
    return values[: len(values) // 2] if action == "flag" else values[len(values) // 2 :]


def rates(
    packed: bytes, examples: dict[str, int], action: Literal["flag", "reject"], threshold: float
) -> Rates:
    values = log_odds(packed, action)
    bar = math.log(threshold / (1 - threshold)) if threshold < 1 else math.inf
    ham, spam = values[: examples["ham"]], values[examples["ham"] :]
    return Rates(threshold, *(sum(v >= bar for v in label) / len(label) for label in (ham, spam)))
