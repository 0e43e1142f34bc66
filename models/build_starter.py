"""Rebuild models/starter, the knowledge that the product ships with.

python models/build_starter.py PUBLIC SPAMASSASSIN_TRAIN

PUBLIC holds {ham,spam}/SOURCE/, and SPAMASSASSIN_TRAIN holds {ham,spam}/, with a message a file.
"""

import argparse
import re
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.naive_bayes import MultinomialNB

from mailfilter.message.canonical import canonical
from mailfilter.message.features import features
from mailfilter.message.hashing import Features, strengths
from mailfilter.message.parse import parse
from mailfilter.model import scorer, store
from mailfilter.model.census import count_kinds, known_share, known_share_of_letters, unit_scale
from mailfilter.model.knowledge import Knowledge, Shares, weights_across_kinds
from mailfilter.model.version import STARTER, Calibration, Version
from mailfilter.model.vocabulary import Vocabulary
from mailfilter.recipe.folds import leaders

FEATURES = 2**17 - 2  # more cost every site time in each rebuild
# From margins to log odds. No cross-validation of these sources can give it: within a source it
# is far too sure, and a source that is held out whole looks like the other label.
SLOPE = 0.7
# Each source is one kind of mail and counts once, however large it is, except for these.
WEIGHTS = {
    "spam/cwl": 2,  # the only large one of today's spam
    "spam/gfreedman": 0.3,  # 18 messages
    "spam/spamassassin": 0.4,  # the spam of 2002 reads like today's wanted advertising
}
# What the collectors did to the mail would give its label away.
MARKS = re.compile(rb"(?i)redacted|\[removed\]|\[TEST\]|ajcorrigan88|kijitora")
RECIPIENTS = ("to", "cc")
# Its senders are blanked, and what is left of the header is that of any message from Gmail.
WITHOUT_HEADER, KEPT_OF_HEADER = "spam/glitchy", ("subject", "mime-version", "content-type")


class Source(NamedTuple):
    name: str
    is_spam: bool
    messages: list[Features]


def read_source(name: str, folder: Path) -> Source:
    found = [read_message(name, path.read_bytes()) for path in sorted(folder.iterdir())]
    return Source(name, name.startswith("spam/"), found)


def read_message(source: str, raw: bytes) -> Features:
    if b"[.]" in raw and b"quoted-printable" in raw.lower():
        raw = raw.replace(b"=\n", b"")  # a soft line break may stand inside a mark
    raw = MARKS.sub(b"", raw.replace(b"[.]", b".").replace(b"hxxp", b"http"))
    mail = parse(canonical(raw))
    for name in list(mail.fields):
        if name in RECIPIENTS or (source == WITHOUT_HEADER and name not in KEPT_OF_HEADER):
            del mail.fields[name]
    if "smtpin_added" in mail.raw("message-id").lower():  # by the collector's provider
        mail.fields["message-id"] = [""]
    return features(mail)


def choose_vocabulary(sources: list[Source]) -> Vocabulary:
    """The features that most messages have, where near-duplicates count once."""
    unlike = [source.messages[at] for source in sources for at in set(leaders(source.messages))]
    found, counts = np.unique(np.concatenate(unlike), return_counts=True)
    return Vocabulary.of(np.sort(found[np.argsort(-counts, kind="stable")[:FEATURES]]))


def cells_of(source: Source, vocabulary: Vocabulary) -> csr_array:
    terms = [scorer.terms_of(each, vocabulary, text_only=False) for each in source.messages]
    values = np.concatenate([strengths(each.found) * unit_scale(each.census) for each in terms])
    columns = np.concatenate([each.columns for each in terms]).astype(np.int32)
    starts = np.cumsum([0, *(len(each.columns) for each in terms)], dtype=np.int32)
    return csr_array((values, columns, starts), (len(terms), len(vocabulary)))


def count(sources: list[Source], cells: dict[str, csr_array]) -> Shares:
    bayes = MultinomialNB()
    for source in sources:
        size = len(source.messages)
        labels, weights = [int(source.is_spam)] * size, [WEIGHTS.get(source.name, 1) / size] * size
        bayes.partial_fit(cells[source.name], labels, [0, 1], weights)
    counts = bayes.feature_count_
    shares: Shares = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
    return shares


def usual_shares(sources: list[Source], vocabulary: Vocabulary) -> list[float]:
    messages = (each for source in sources for each in source.messages)
    terms = [scorer.terms_of(each, vocabulary, text_only=False) for each in messages]
    census = np.array([each.census for each in terms])
    known = np.array([count_kinds(each.found) for each in terms])
    return [float(np.median(of(census, known))) for of in (known_share, known_share_of_letters)]


def build(sources: list[Source]) -> tuple[Version, dict[str, bytes]]:
    vocabulary = choose_vocabulary(sources)
    cells = {source.name: cells_of(source, vocabulary) for source in sources}
    shares = count(sources, cells)
    weights = np.zeros((len(vocabulary), scorer.WEIGHTS_OF_FEATURE), np.float32)
    weights[:, 0] = SLOPE * weights_across_kinds(vocabulary.features, shares)
    counts, examples = np.zeros((len(vocabulary), 2), "<u4"), {"ham": 0, "spam": 0}
    for source in sources:
        counts[:, int(source.is_spam)] += (cells[source.name] > 0).sum(axis=0).astype("<u4")
        examples[source.name.partition("/")[0]] += len(source.messages)
    usual_known, usual_letters = usual_shares(sources, vocabulary)
    calibration = Calibration(0.0, usual_known, usual_letters, text_only=False)
    return Version(STARTER, time.time(), examples, examples, len(vocabulary), calibration), {
        store.WEIGHTS: scorer.pack(vocabulary, weights),
        store.COUNTS: counts.tobytes(),
        store.KNOWLEDGE: Knowledge(vocabulary.features[:-1], shares[:, :-1]).pack(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path)
    parser.add_argument("spamassassin_train", type=Path)
    args = parser.parse_args()
    folders = {f"{each.parent.name}/{each.name}": each for each in sorted(args.public.glob("*/*"))}
    for label in ("ham", "spam"):
        folders[f"{label}/spamassassin"] = args.spamassassin_train / label
    version, files = build([read_source(name, folder) for name, folder in folders.items()])
    folder = Path(__file__).with_name(STARTER)
    store.write(folder, version, files)
    folder.chmod(0o755)
    for path in folder.iterdir():
        path.chmod(0o644)


if __name__ == "__main__":
    main()
