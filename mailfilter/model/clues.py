"""Break one score down into readable clues whose shares add up to it."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mailfilter.message.features import evidence, features
from mailfilter.message.hashing import GROUP, hash_facts, strengths, tokenize
from mailfilter.message.parse import Mail
from mailfilter.model.doubt import considered, count_kinds, doubts, row_scale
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
    fields, facts = evidence(mail)
    tokens = tokenize(fields)
    words = tokens.words
    names: dict[int, tuple[str, str]] = dict(
        zip(hash_facts(facts).tolist(), (("message", f) for f in facts), strict=True)
    )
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

    found = considered(features(mail), scorer.version.calibration)
    columns, is_known = scorer.vocabulary.find(found)
    census = count_kinds(found)
    parts = (strengths(found) * scorer.weights.take(columns) * row_scale(census))[is_known]
    shares: dict[int, float] = defaultdict(float)
    for feature, part in zip(found[is_known].tolist(), parts.tolist(), strict=True):
        shares[feature if feature in names else credited[feature]] += part
    table = np.frombuffer(counts, "<u4").reshape(-1, 2)
    rows = (table[columns] * is_known[:, None]).tolist()
    seen = {feature: (ham, spam) for feature, (ham, spam) in zip(found.tolist(), rows, strict=True)}
    clues = [Clue(*names[feature], *seen[feature], share) for feature, share in shares.items()]

    calibration = scorer.version.calibration
    clues.append(Clue("model", "starting point", None, None, calibration.intercept))
    reason, doubt = max(
        doubts(census, count_kinds(found[is_known]), calibration).items(), key=lambda item: item[1]
    )
    if doubt:
        clues.append(
            Clue(
                "doubt",
                reason,
                None,
                None,
                scorer.log_odds(found) - sum(clue.share for clue in clues),
            )
        )
    return sorted(clues, key=lambda clue: -abs(clue.share))
