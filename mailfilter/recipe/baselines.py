"""Two textbook recipes to hold the default against. Both take raw messages."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mailfilter.message.canonical import canonical
from mailfilter.message.parse import parse
from mailfilter.message.traits import measurements


def subject_and_body(messages: Iterable[bytes]) -> list[str]:
    mails = (parse(canonical(raw)) for raw in messages)
    return [f"{mail.header('subject')}\n{mail.text}" for mail in mails]


def numbers(messages: Iterable[bytes]) -> NDArray[np.float64]:
    """On a log scale, where sizes and counts are nearer to the bell curve of GaussianNB."""
    rows = []
    for form in map(canonical, messages):
        mail = parse(form)
        rows.append([len(form), *measurements(mail, " ".join(mail.text.split())).values()])
    return np.log1p(rows)


def textbook() -> Pipeline:
    words = CountVectorizer(ngram_range=(1, 2), stop_words="english")
    return make_pipeline(FunctionTransformer(subject_and_body), words, MultinomialNB(alpha=1))


def gaussian() -> Pipeline:
    return make_pipeline(FunctionTransformer(numbers), GaussianNB())
