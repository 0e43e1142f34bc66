"""Get a score for each labelled message from a model that has not seen it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from mailfilter.errors import UserError
from mailfilter.examples import Database, labels, texts
from mailfilter.label import Label
from mailfilter.mailboxes import Found
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.features import features
from mailfilter.message.parse import parse
from mailfilter.model.scorer import Scorer
from mailfilter.recipe import baselines, pipeline
from mailfilter.recipe.folds import Folds
from mailfilter.training import building, dataset

FEWEST = 10  # examples of each label
_RECIPES: dict[str, Callable[[dataset.Dataset], Pipeline]] = {
    "default": lambda data: building.default_recipe(data.text_only),
    "textbook": lambda _: baselines.textbook(),
    "gaussian": lambda _: baselines.gaussian(),
}


@dataclass(frozen=True)
class Trial:
    recipe: str
    method: str
    is_spam: NDArray[np.bool_]
    log_odds: NDArray[np.float64]
    names: Sequence[int | str]  # an example's id, or a message's source
    contradicted: NDArray[np.bool_]  # by the other examples


def cross_validation(db: Database, recipe: str) -> Trial:
    data = _examples(db, needs_spam=recipe != "default")
    with _needing_words(recipe):
        found = pipeline.held_out(_RECIPES[recipe](data), data.messages, data.is_spam)
    method = f"{Folds().get_n_splits(data.messages)}-fold cross-validation of the stored examples"
    scores = np.array([example.log_odds for example in found])
    contradicted = np.array([example.contradicted for example in found])
    return Trial(recipe, method, data.is_spam, scores, data.ids.tolist(), contradicted)


def dry_run(
    db: Database, recipe: str, live: Scorer, messages: Iterable[tuple[Found, Label]]
) -> Trial:
    """On other mail. The live model is the default recipe, fitted already."""
    fitted, method = None, f"dry run of model {live.version.id}"
    if recipe != "default":
        data, method = _examples(db), "fitted on the stored examples"
        with _needing_words(recipe):
            fitted = _RECIPES[recipe](data).fit(data.messages, data.is_spam)
    sources, is_spam, scores, learned = [], [], [], 0
    for message, label in messages:
        form = canonical(message.raw)
        learned += texts.find(db, identity(form)) is not None
        if fitted:
            scores.append(pipeline.log_odds(fitted, [message.raw])[0])
        else:
            scores.append(live.score(features(parse(form))).log_odds)
        sources.append(message.source)
        is_spam.append(label == "spam")
    if learned:
        method += f"; {learned} of these messages are stored examples, which flatters the result"
    none = np.zeros(len(scores), bool)
    return Trial(recipe, method, np.array(is_spam), np.array(scores), sources, none)


def _examples(db: Database, needs_spam: bool = True) -> dataset.Dataset:
    counts = labels.counts(db)
    if counts["ham"] < FEWEST or (needs_spam and counts["spam"] < FEWEST):
        what = "each label" if needs_spam else "ham"
        raise UserError(
            f"this needs {FEWEST} stored examples of {what}, and there are "
            f"{counts['ham']} ham and {counts['spam']} spam; `mailfilter learn` adds them"
        )
    return dataset.load(db)


@contextmanager
def _needing_words(recipe: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "empty vocabulary" not in str(error):
            raise
        raise UserError(f"the examples have no words that the {recipe} recipe can use") from None
