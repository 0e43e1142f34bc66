"""Break one score down into readable clues whose shares add up to it."""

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
    fields, facts, suspicions = evidence(mail)
    tokens = tokenize(fields)
    words = tokens.words
    names: dict[int, tuple[str, str]] = {}
    for phrases, kind in ((facts, FACT), (suspicions, AGAINST)):
        for feature, phrase in zip(hash_facts(phrases, kind).tolist(), phrases, strict=True):
            names[feature] = "message", phrase
    for spans in (words, tokens.pairs):
        owners = tokens.field_starts.searchsorted(spans.starts, "right") - 1
        for feature, owner, start, end in zip(
            spans.features.tolist(), owners, spans.starts, spans.ends, strict=True
        ):
            names.setdefault(feature, (fields[owner].name, tokens.text[start:end]))
    credited: dict[int, int] = {}
    nearest = words.ends.searchsorted(tokens.groups.starts + GROUP // 2 - 1, "right")
    for group, word in zip(
        tokens.groups.features.tolist(),
        words.features.take(nearest, mode="clip").tolist(),
        strict=True,
    ):
        credited.setdefault(group, word)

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
    if change := score.log_odds - uncorrected:
        clues.append(Clue("correction", "it was taught singly", None, None, change))
    return sorted(clues, key=lambda clue: -abs(clue.share))
