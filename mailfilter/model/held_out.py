"""How the examples scored while they were held out, kept so that any threshold can be priced."""

import math
import struct
from collections.abc import Iterable
from statistics import fmean
from typing import Literal, NamedTuple, get_args

from mailfilter.model.score import Action

_ACTIONS: tuple[Action, ...] = get_args(Action)
_FEWEST_IN_BULK = 25
_RECORD = struct.Struct("<f?B??")


class HeldOut(NamedTuple):
    log_odds: float
    is_spam: bool
    at_most: Action
    contradicted: bool  # it was taught in bulk, and the rest speak against its label
    singly: bool = False

    def is_caught(self, action: Action, threshold: float) -> bool:
        bar = math.log(threshold / (1 - threshold)) if threshold < 1 else math.inf
        return self.log_odds >= bar and _ACTIONS.index(self.at_most) >= _ACTIONS.index(action)


class Rates(NamedTuple):
    """The share of each label that a threshold would catch; None for a label without examples."""

    threshold: float
    ham: float | None
    spam: float | None

    def __str__(self) -> str:
        spam = "" if self.spam is None else f" and {self.spam:.1%} of spam"
        return f"{self.ham or 0:.2%} of ham{spam}"


def pack(examples: Iterable[HeldOut]) -> bytes:
    """The content of held_out.bin: a record for each example, in the order of their identities."""
    packed = bytearray()
    for log_odds, is_spam, at_most, *how in examples:
        packed += _RECORD.pack(log_odds, is_spam, _ACTIONS.index(at_most), *how)
    return bytes(packed)


def unpack(packed: bytes) -> list[HeldOut]:
    return [
        HeldOut(log_odds, is_spam, _ACTIONS[at_most], *how)
        for log_odds, is_spam, at_most, *how in _RECORD.iter_unpack(packed)
    ]


def fair_sample(examples: list[HeldOut], is_spam: bool) -> list[HeldOut]:
    """Of one label. Corrections were picked for being mistakes, so they count only for want of
    other examples.
    """
    trusted = [each for each in examples if each.is_spam == is_spam and not each.contradicted]
    in_bulk = [each for each in trusted if not each.singly]
    return in_bulk if len(in_bulk) >= _FEWEST_IN_BULK else trusted


def rates(examples: list[HeldOut], action: Literal["flag", "reject"], threshold: float) -> Rates:
    def rate(sample: list[HeldOut]) -> float | None:
        return fmean(each.is_caught(action, threshold) for each in sample) if sample else None

    return Rates(threshold, rate(fair_sample(examples, False)), rate(fair_sample(examples, True)))
