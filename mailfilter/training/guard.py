"""Notice a batch that would wreck the model, such as an inbox dropped as spam.

Disagreeing with the model is no harm: that is what corrections do. Harm is when, with the batch,
the earlier examples can no longer be told apart as they were labelled.
"""

import sqlite3

import numpy as np
from numpy.typing import NDArray

from mailfilter.config import Settings
from mailfilter.model import store
from mailfilter.model.scorer import Scorer
from mailfilter.state import State
from mailfilter.training import dataset
from mailfilter.training.progress import Progress

SMALLEST_REFUSED = 50
_DISAGREEING = 25  # fewer cannot do much harm, so the costly check is left out
_WORSE_TIMES, _WORSE_BY = 2.0, 0.03

_CHANGED = """
    SELECT example, label FROM teachings AS now WHERE batch = :batch AND label IS NOT (
        SELECT label FROM teachings WHERE example = now.example AND batch < :batch
        ORDER BY batch DESC LIMIT 1
    )
"""


def harm_of(
    db: sqlite3.Connection, batch: int, settings: Settings, progress: Progress
) -> str | None:
    """Say what harm the batch, which is stored but not yet committed, would do."""
    changed = db.execute(_CHANGED, {"batch": batch}).fetchall()
    if len(changed) < SMALLEST_REFUSED:
        return None
    live = store.read_best(State(settings.state_dir).models)[0]
    if live.version.stage(settings.stages) == "starter":
        return None
    scorer = Scorer(live.version, live.weights)
    disagreeing = sum(
        (scorer.log_odds(dataset.features_of(db, example)) > 0) != (label == "spam")
        for example, label in changed
    )
    if disagreeing < _DISAGREEING:
        return None
    old = dataset.load(db, before_batch=batch)
    if np.bincount(old.is_spam, minlength=2).min() < settings.stages.learning:
        return None
    before = _error(_held_out(old, progress), old.is_spam)
    new = dataset.load(db)
    if np.bincount(new.is_spam, minlength=2).min() < settings.stages.learning:
        return "it would relabel nearly all examples of one label"
    after = _error(_held_out(new, progress)[np.isin(new.ids, old.ids)], old.is_spam)
    if after < max(_WORSE_TIMES * before, before + _WORSE_BY):
        return None
    return (
        f"the model would get much worse on mail as it was labelled before (its error would go "
        f"from {before:.1%} to {after:.1%}); check that it has the right label"
    )


def _held_out(data: dataset.Dataset, progress: Progress) -> NDArray[np.float64]:
    from mailfilter.training.recipe import cross_validate  # scikit-learn is slow to import

    return cross_validate(
        data, lambda done, total: progress("Checking the batch", done, total)
    ).log_odds


def _error(log_odds: NDArray[np.float64], is_spam: NDArray[np.bool_]) -> float:
    """The mean probability given to the wrong label, with both labels counting equally."""
    spam = (1 + np.tanh(log_odds / 2)) / 2
    return float(spam[~is_spam].mean() + 1 - spam[is_spam].mean()) / 2
