"""Break one score down into readable clues whose shares add up to it."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mailfilter.message.features import evidence, features
from mailfilter.message.hashing import AGAINST, FACT, GROUP, hash_facts, tokenize
from mailfilter.message.parse import Mail
from mailfilter.model.scorer import Scorer


@dataclass(frozen=True)
class Clue:
    field: str
    text: str
    ham: int | None  # how many examples of each label have it
    spam: int | None
    share: float  # of the log odds; above 0 speaks for spam


def find_clues(mail: Mail, scorer: Scorer, counts: bytes) -> list[Clue]:
    """Strongest first. Groups of letters are credited to the word that they are part of."""
    names, credited = _sources(mail)
    found = features(mail)
    terms = scorer.terms(found)
    known = terms.found.tolist()
    shares: dict[int, float] = defaultdict(float)
    for feature, share in zip(known, scorer.shares(terms).tolist(), strict=True):
        if share:
            shares[feature if feature in names else credited[feature]] += share
    table = np.frombuffer(counts, "<u4").reshape(-1, 2)
    seen = dict(zip(known, table[terms.columns].tolist(), strict=True))
    clues = []
    for feature, share in shares.items():
        ham, spam = seen.get(feature, (0, 0))
        clues.append(Clue(*names[feature], ham, spam, share))

    calibration = scorer.version.calibration
    clues.append(Clue("model", "starting point", None, None, calibration.intercept))
    weighing = scorer.weigh(terms)
    doubts, uncorrected = weighing.doubts(calibration), scorer.uncorrected(weighing).log_odds
    if taken_off := uncorrected - float(weighing.margin + calibration.intercept):
        clues.append(Clue("doubt", max(doubts, key=doubts.__getitem__), None, None, taken_off))
    score = scorer.score(found)
    if score.corrected and not math.isclose(score.log_odds, uncorrected):
        change = score.log_odds - uncorrected
        clues.append(Clue("correction", "it was taught singly", None, None, change))
    return sorted(clues, key=lambda clue: -abs(clue.share))


def _sources(mail: Mail) -> tuple[dict[int, tuple[str, str]], dict[int, int]]:
    """The field and text of each feature; but of a group of letters, the word that it is in."""
    fields, facts, suspicions = evidence(mail)
    tokens = tokenize(fields)
    names: dict[int, tuple[str, str]] = {}
    for phrases, kind in ((facts, FACT), (suspicions, AGAINST)):
        for feature, phrase in zip(hash_facts(phrases, kind).tolist(), phrases, strict=True):
            names[feature] = "message", phrase

    def name(feature: int, first: int, last: int) -> None:
        text = tokens.text[tokens.starts[first] : tokens.ends[last]]
        names.setdefault(feature, (fields[tokens.owners[first]].name, text))

    for number, word in enumerate(tokens.words.tolist()):
        name(word, number, number)
    for pair, first in zip(tokens.pairs.tolist(), tokens.firsts.tolist(), strict=True):
        name(pair, first, first + 1)
    middles = [start + GROUP // 2 - 1 for starts in tokens.grouped for start in starts]
    nearest = tokens.words.take(tokens.ends.searchsorted(middles, "right"), mode="clip")
    credited: dict[int, int] = {}
    for group, word in zip(tokens.groups.tolist(), nearest.tolist(), strict=True):
        credited.setdefault(group, word)
    return names, credited
