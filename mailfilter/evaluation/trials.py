"""Get a score for each labelled message from a model that has not seen it."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.errors import UserError
from mailfilter.evaluation.baselines import BASELINES, log_odds
from mailfilter.mailboxes import Found, Label
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.features import features
from mailfilter.message.parse import parse
from mailfilter.model.scorer import Scorer
from mailfilter.training import dataset, history
from mailfilter.training.folds import assign_folds, fold_count
from mailfilter.training.progress import Progress
from mailfilter.training.recipe import cross_validate

FEWEST = 10  # examples of each label


@dataclass(frozen=True)
class Trial:
    recipe: str
    method: str
    is_spam: NDArray[np.bool_]
    log_odds: NDArray[np.float64]
    names: Sequence[int | str]  # an example's id, or a message's source


def cross_validation(db: sqlite3.Connection, recipe: str, progress: Progress) -> Trial:
    """Every recipe gets the same folds."""
    _require_examples(db)
    data = dataset.load(db)
    if recipe == "default":
        scores = cross_validate(
            data, lambda done, total: progress("Cross-validating", done, total - 1)
        ).log_odds
    else:
        folds = assign_folds(data.read(np.arange(len(data.ids))), data.is_spam, data.times)
        rows, scores = _prepared(db, recipe, data.ids.tolist()), np.zeros(len(folds))
        for fold in range(folds.max() + 1):
            progress("Cross-validating", fold, int(folds.max()) + 1)
            held_out = folds == fold
            scores[held_out] = log_odds(
                _fitted(recipe, rows[~held_out], data.is_spam[~held_out]), rows[held_out]
            )
    method = f"{fold_count(len(scores))}-fold cross-validation of the stored examples"
    return Trial(recipe, method, data.is_spam, scores, data.ids.tolist())


def dry_run(
    db: sqlite3.Connection, recipe: str, scorer: Scorer, messages: Iterable[tuple[Found, Label]]
) -> Trial:
    """The live model, or a baseline fitted on the stored examples, on other mail."""
    if recipe != "default":
        _require_examples(db)
        examples = db.execute(
            "SELECT id, label = 'spam' FROM examples ORDER BY identity"
        ).fetchall()
        ids, labels = zip(*examples, strict=True)
        baseline = _fitted(recipe, _prepared(db, recipe, ids), np.array(labels))
    sources, is_spam, scores, learned = [], [], [], 0
    for message, label in messages:
        form = canonical(message.raw)
        learned += bool(
            db.execute("SELECT 1 FROM examples WHERE identity = ?", (identity(form),)).fetchone()
        )
        if recipe == "default":
            scores.append(scorer.log_odds(features(parse(form))))
        else:
            scores.append(log_odds(baseline, baseline[0].transform([message.raw]))[0])
        sources.append(message.source)
        is_spam.append(label == "spam")
    method = (
        f"dry run of model {scorer.version.id}"
        if recipe == "default"
        else "fitted on the stored examples"
    )
    if learned:
        method += f"; {learned} of these messages are stored examples, which flatters the result"
    return Trial(recipe, method, np.array(is_spam), np.array(scores), sources)


def _require_examples(db: sqlite3.Connection) -> None:
    counts = history.counts(db)
    if min(counts.values()) < FEWEST:
        raise UserError(
            f"this needs {FEWEST} stored examples of each label, and there are "
            f"{counts['ham']} ham and "
            f"{counts['spam']} spam; `mailfilter learn` adds them"
        )


def _prepared(db: sqlite3.Connection, recipe: str, ids: Sequence[int]) -> NDArray[Any]:
    """The first step learns nothing, so it runs once for all folds."""
    rows = BASELINES[recipe]()[0].func(dataset.text_of(db, example) for example in ids)
    return rows if isinstance(rows, np.ndarray) else np.array(rows, object)


def _fitted(recipe: str, rows: NDArray[Any], is_spam: NDArray[np.bool_]) -> Any:
    pipeline = BASELINES[recipe]()
    try:
        pipeline[1:].fit(rows, is_spam)
    except ValueError:
        raise UserError(f"the examples have no words that the {recipe} recipe can use") from None
    return pipeline
